package e2e

import (
	"fmt"
	"io/fs"
	"math/rand"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// restartable is a store and a symbol cache that one agent after another uses.
type restartable struct {
	t          *testing.T
	dir, cache string
	args       []string
}

func newRestartable(t *testing.T, args ...string) *restartable {
	return &restartable{t, filepath.Join(t.TempDir(), "store"), t.TempDir(),
		concat([]string{"--interval", "100ms", "-p", fmt.Sprint(startSplit(t).pid)}, args)}
}

func (r *restartable) launch() *agent {
	argv := concat(captureCommand("agent", "--dir", r.dir, "--cache-dir", r.cache), r.args)
	return &agent{start(r.t, argv[0], argv[1:]...), r.dir}
}

// expectWorking runs an agent for a few windows, and wants right names in them.
func (r *restartable) expectWorking() {
	r.t.Helper()
	a := r.launch()
	before := len(a.files())
	a.waitForOutput(samplingBegan)
	var fresh samples
	waitFor(r.t, "samples after the restart", func() bool {
		a.waitForWindows(before + 1)
		fresh = append(fresh, readProfile(r.t, a.files()[before]).samples...)
		before++
		return fresh.count() >= 100
	})
	a.signal(syscall.SIGTERM)
	a.succeed()
	expectExact(r.t, fresh, splitChains...)
}

func (r *restartable) eachFile(visit func(path string)) {
	for _, dir := range []string{r.dir, r.cache} {
		check(r.t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				visit(path)
			}
			return err
		}))
	}
}

func TestFaultsKillsAtRandomMoments(t *testing.T) {
	t.Parallel()
	r := newRestartable(t, "--export", "pprof="+startReceiver(t, nil).URL)
	moments := rand.New(rand.NewSource(1))
	finished := map[string]string{}
	for round := 0; round < byPlace(9, 3); round++ {
		a := r.launch()
		if round%3 != 0 { // the others die while they start
			a.waitForWindows(len(finished) + 1)
		}
		time.Sleep(time.Duration(moments.Intn(200)) * time.Millisecond)
		a.kill()
		for path, contents := range finished {
			if now, _ := os.ReadFile(path); string(now) != contents {
				t.Errorf("%s has changed or gone", path)
			}
		}
		for _, path := range a.files() {
			expectCountersAgree(t, readProfile(t, path))
			finished[path] = string(must(os.ReadFile(path)))
		}
	}
	r.expectWorking()
	r.eachFile(func(path string) {
		if strings.HasSuffix(path, ".tmp") {
			t.Errorf("%s was left behind", path)
		}
	})
}

func TestFaultsDamagedFiles(t *testing.T) {
	t.Parallel()
	server := startReceiver(t, nil)
	r := newRestartable(t, "--export", "pprof="+server.URL)
	r.expectWorking()
	noise := rand.New(rand.NewSource(1))
	for _, damage := range []func([]byte) []byte{
		func(data []byte) []byte { return data[:len(data)/2] },
		func(data []byte) []byte { noise.Read(data[len(data)/2:]); return data },
		func(data []byte) []byte { return make([]byte, len(data)) },
	} {
		r.eachFile(func(path string) {
			check(t, os.WriteFile(path, damage(must(os.ReadFile(path))), 0o600))
		})
		r.expectWorking()
	}
	sent := len(server.uploads())
	r.launch()
	waitFor(t, "uploads to go on", func() bool { return len(server.uploads()) > sent })
}

func TestFaultsSecondAgent(t *testing.T) {
	t.Parallel()
	r := newRestartable(t)
	first := r.launch()
	first.waitForWindows(1)
	if second := r.launch().wait(); second.status == 0 || !strings.Contains(second.stderr, "another") {
		t.Errorf("status %d\n%s", second.status, second.stderr)
	}
	first.waitForWindows(len(first.files()) + 2)
	expectExact(t, allSamples(first.stop()), splitChains...)
}

func TestFaultsReadOnlyDisk(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	onOwnDisk := []string{hostTool(t, "unshare"), "-m", "/bin/sh", "-c", `mount -t tmpfs none "$0" && exec "$@"`, dir}
	d := startDaemonUnder(t, onOwnDisk, dir, "", "-F", testFrequency, "--interval", "100ms", "-p", fmt.Sprint(startSplit(t).pid))
	d.dir = fmt.Sprintf("/proc/%d/root%s", d.pid, dir)
	remount := func(mode string) {
		waitFor(t, "a moment without a write", func() bool {
			return start(t, hostTool(t, "nsenter"), "-m", "-t", fmt.Sprint(d.pid), "mount", "-o", "remount,"+mode, dir).wait().status == 0
		})
	}
	d.waitForWindows(1)
	remount("ro")
	d.waitForOutput("Read-only file system")
	d.waitForMetric("wick_lost_samples_total/write_failed", 10)
	kept := len(d.files())
	remount("rw")
	d.waitForWindows(kept + 2)
	if readProfile(t, d.files()[kept]).counter("lost.write_failed") < 10 {
		t.Error("the first window afterwards does not tell of the loss")
	}
}

func TestFaultsStoppedAgentAccountsForEverySample(t *testing.T) {
	t.Parallel()
	shell, proceed := gatedShell(t, `read _; "$@"; read _; "$@"; read _`,
		workload(t, "cputime"), workload(t, "frames"), "recurse_1000", "1500")
	a := startAgent(t, "--interval", "1s", "--memory-limit", "40MiB", "-p", fmt.Sprint(shell.pid))
	a.signal(syscall.SIGSTOP)
	stopped := time.Now()
	proceed()
	shell.waitForOutput("ended")
	used := parseUsage(t, shell.stdout.String())
	time.Sleep(10*time.Second - time.Since(stopped))
	a.signal(syscall.SIGCONT)
	a.waitForWindows(len(a.files()) + 2)
	resumed := time.Now()
	proceed()
	waitFor(t, "the second run", func() bool { return strings.Count(shell.stdout.String(), "ended") == 2 })

	windows := a.stop()
	var lost int64
	for _, window := range windows {
		expectCountersAgree(t, window)
		lost += window.dropped()
	}
	all := allSamples(windows)
	during := all.where(func(s sample) bool { return s.time().Before(resumed) })
	expectTotal(t, during.cpuTime()+time.Duration(lost)*period, used)
	if lost+int64(len(during.where(matching(`\[truncated: ring full\].*`)))) == 0 {
		t.Error("the ring never filled, so this shows nothing")
	}
	expectShare(t, all.where(func(s sample) bool { return s.time().After(resumed) }), 0.99, "are complete afterwards", complete)
}
