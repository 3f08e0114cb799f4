package e2e

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Not parallel: its flood of mapping records reaches every recording on the host.
func TestResourcesManyMappings(t *testing.T) {
	runCases(t, []stackCase{{name: "many_mappings", program: workload(t, "many_mappings"), ms: 600, chains: []string{fromMain + "burn"}}})
}

// Not parallel: other tests' mapping records would overflow while wick is stopped.
func TestResourcesCostlyUnwindDataHarmsOnlyItsOwner(t *testing.T) {
	// While wick is stopped it converts no page, which would end the cost.
	shell, proceed := gatedShell(t, `read _; "$1" 500; "$2" 100; echo done; read _`, workload(t, "costly"), workload(t, "split"))
	r := startRecord(t, "-p", fmt.Sprint(shell.pid))
	r.signal(syscall.SIGSTOP)
	proceed()
	shell.waitForOutput("done")
	r.signal(syscall.SIGCONT)
	rec := r.stop()
	costly := rec.samples.labelled("comm", "costly")
	cut := costly.where(func(s sample) bool { return s.truncation() == "too costly" })
	expectAtLeast(t, cut, costly.count()/2, "are cut for their cost")
	expectShare(t, cut, 0.9, "keep their leaf", func(s sample) bool { return s.has("burn") })
	expectExact(t, rec.samples.labelled("comm", "split"), splitChains...)
}

func TestResourcesInstantProcesses(t *testing.T) {
	t.Parallel()
	recordShortLives(t, "/bin/sh", "-c", loop(byPlace(3000, 300), "/bin/true"))
}

func TestResourcesManyBinariesFewDescriptors(t *testing.T) {
	t.Parallel()
	dir, count := t.TempDir(), byPlace(2000, 300)
	split := workload(t, "split")
	image := must(os.ReadFile(split))
	buildID := image[bytes.Index(image, must(hex.DecodeString(gnuBuildID(t, split)))):]
	for i := 0; i < count; i++ {
		buildID[0], buildID[1] = byte(i), byte(i>>8)
		writeProgram(t, fmt.Sprintf("%s/copy%d", dir, i), image)
	}
	rec := startRecordUnder(t, restricted(t, "-n", "256"), "--cache-dir", t.TempDir(),
		"--", "/bin/sh", "-c", loop(count, `"$0/copy$i" 2`), dir).finish()
	own := rec.samples.where(func(s sample) bool { return strings.HasPrefix(s.label("comm"), "copy") })
	expectAtLeast(t, own, int64(count), "of the copies")
	expectExact(t, own, splitChains...)
}

func TestResourcesDeletedBinaryIsReleased(t *testing.T) {
	t.Parallel()
	program := copyFile(t, workload(t, "split"), filepath.Join(t.TempDir(), "deleted"))
	shell, proceed := gatedShell(t, `read _; "$1" 300; rm "$1"; echo gone; read _`, program)
	a := startAgent(t, "--interval", "1s", "-p", fmt.Sprint(shell.pid))
	proceed()
	shell.waitForOutput("gone")
	a.waitForWindows(len(a.files()) + 2)
	waitFor(t, "the agent to let go of "+program, func() bool {
		time.Sleep(200 * time.Millisecond)
		held, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", a.pid))
		for _, descriptor := range must(filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", a.pid))) {
			target, _ := os.Readlink(descriptor)
			held = append(held, target...)
		}
		return !bytes.Contains(held, []byte(program))
	})
	expectExact(t, allSamples(a.stop()).labelled("comm", "deleted"), splitChains...)
}

func TestResourcesArgumentsAndEnvironmentStayPrivate(t *testing.T) {
	t.Parallel()
	const marker = "s3cr3t-marker"
	rec := record(t, "--", "/bin/sh", "-c", `PASSWORD=$1 exec "$0" "$1" 200`, workload(t, "split"), marker)
	expectSeen(t, rec.samples, splitChains...)
	if strings.Contains(rec.Profile.String()+rec.stderr, marker) {
		t.Errorf("the marker got out:\n%s%v", rec.stderr, rec.Comments)
	}
}
