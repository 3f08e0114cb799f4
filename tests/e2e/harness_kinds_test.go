package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
)

// valued keeps the samples with a value of this type, and makes that their count.
func (r *recording) valued(sampleType string) (kept samples) {
	for index, kind := range r.SampleType {
		for _, s := range r.samples {
			if s.count = s.Value[index]; kind.Type == sampleType && s.count != 0 {
				kept = append(kept, s)
			}
		}
	}
	return kept
}

// heapProcess is tests/workloads/heap.c, which waits for a line between its steps.
type heapProcess struct {
	*process
	input io.Writer
}

// startHeap returns once the program has loaded its libraries.
func startHeap(t *testing.T, program, mode string, count int, environment ...string) *heapProcess {
	t.Helper()
	cmd := exec.Command(workload(t, program), mode, fmt.Sprint(count))
	cmd.Env = append(os.Environ(), environment...)
	input := must(cmd.StdinPipe())
	h := &heapProcess{startCommand(t, cmd), input}
	h.waitForOutput("ready")
	return h
}

func (h *heapProcess) goOn() {
	must(io.WriteString(h.input, "\n"))
}

func (h *heapProcess) target(args ...string) []string {
	return concat([]string{"-p", fmt.Sprint(h.pid)}, args)
}

// record lets it run to its end under `wick record`.
func (h *heapProcess) record(args ...string) *recording {
	h.t.Helper()
	r := startRecord(h.t, h.target(args...)...)
	h.goOn()
	h.succeed()
	return r.finish()
}

// waitForWindow returns the first window from now on that is as wanted.
func (a *agent) waitForWindow(what string, wanted func(*recording) bool) (window *recording) {
	a.t.Helper()
	next := len(a.files())
	waitFor(a.t, what, func() bool {
		a.waitForWindows(next + 1)
		window = readProfile(a.t, a.files()[next])
		next++
		return wanted(window)
	})
	return window
}
