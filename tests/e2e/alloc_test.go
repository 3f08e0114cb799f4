package e2e

import (
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

const mebibyte = 1 << 20

func expectAbout(t *testing.T, what string, all samples, want int64, share float64) {
	t.Helper()
	if math.Abs(float64(all.count()-want)) > share*float64(want) {
		t.Errorf("%s: %d, want %d within %g%%\n%v", what, all.count(), want, 100*share, all)
	}
}

// preload is the variable that gives a program another allocator.
func preload(t *testing.T, library string) string {
	found := must(filepath.Glob("/usr/lib/*-linux-gnu/" + library))
	if len(found) == 0 && inGuest {
		t.Skipf("this guest has no %s", library)
	} else if len(found) == 0 {
		t.Fatalf("no %s (scripts/install-packages.sh installs what the tests need)", library)
	}
	return "LD_PRELOAD=" + library
}

// Each figure rests on 2,700 samples or more, so that 10% is five standard deviations.
func TestAllocFindsALeak(t *testing.T) {
	t.Parallel()
	const rounds = 12000
	rec := record(t, "--alloc", "--alloc-interval", "16K", "--", workload(t, "heap"), "leak", fmt.Sprint(rounds))
	if rec.dropped() > 0 {
		t.Skipf("wick was kept from running: %v", rec.Comments)
	}
	live := rec.valued("inuse_space")
	expectAbout(t, "live bytes", live.through("leak_block"), rounds*4000, 0.1)
	expectAbout(t, "live objects", rec.valued("inuse_objects").through("leak_block"), rounds, 0.1)
	expectAbout(t, "freed bytes still live", live.through("churn_block"), 0, 0)
	expectAbout(t, "allocated bytes", rec.valued("alloc_space").through("churn_block"), rounds*8000, 0.1)
	expectAbout(t, "allocated objects", rec.valued("alloc_objects").through("churn_block"), rounds, 0.1)
	expectShare(t, live.through("leak_block"), 1, "have the whole stack", matching("_start;.*;main;leak;leak_block"))
	top := reportText(t, "--sample-type", "inuse_space", "-n", "1", rec.path)
	if !strings.HasSuffix(strings.TrimSpace(top), "leak_block") {
		t.Errorf("the leak is not the top entry:\n%s", top)
	}
}

// Blocks of many intervals are always sampled, so each is counted once, whatever calls what.
func TestAllocFamily(t *testing.T) {
	t.Parallel()
	const rounds = 10
	for _, allocator := range []struct{ name, program, library string }{
		{"glibc", "heap", ""},
		{"static musl", "heap-musl", ""},
		{"jemalloc", "heap", "libjemalloc.so.2"},
		{"tcmalloc", "heap", "libtcmalloc_minimal.so.4"},
	} {
		allocator := allocator
		t.Run(allocator.name, func(t *testing.T) {
			t.Parallel()
			var environment []string
			if allocator.library != "" {
				environment = append(environment, preload(t, allocator.library))
			}
			rec := startHeap(t, allocator.program, "family", rounds, environment...).record("--alloc", "--alloc-interval", "4K")
			for function, halves := range map[string]struct{ allocated, live int64 }{
				"by_malloc": {2, 2}, "by_calloc": {2, 2}, "by_realloc": {3, 2}, "by_aligned_alloc": {2, 2},
				"by_posix_memalign": {2, 2}, "by_mmap": {2, 2}, "by_munmap": {2, 0}, "by_reserving": {}, "by_failing": {},
			} {
				expectAbout(t, function+" allocated", rec.valued("alloc_space").through(function), rounds*halves.allocated*mebibyte/2, 0)
				expectAbout(t, function+" live", rec.valued("inuse_space").through(function), rounds*halves.live*mebibyte/2, 0)
			}
			expectAbout(t, "all that is live", rec.valued("inuse_space"), 6*rounds*mebibyte, 0.01)
			if allocator.library != "" {
				rec = startHeap(t, "heap", "by_new", rounds, environment...).record("--alloc", "--alloc-interval", "4K")
				expectAbout(t, "by operator new", rec.valued("alloc_space").through("by_new"), rounds*mebibyte, 0.01)
			}
		})
	}
}

// Without return probes no block's address is known, so nothing can be live.
func TestAllocPutsNoReturnProbeInGo(t *testing.T) {
	t.Parallel()
	rec := record(t, "--alloc", "--alloc-interval", "4K", "--", workload(t, "heap-like-go"), "family", "5")
	expectAbout(t, "allocated", rec.valued("alloc_space").through("by_malloc"), 5*mebibyte, 0)
	expectAbout(t, "live", rec.valued("inuse_space"), 0, 0)
}

// More blocks than the table holds are thinned out, and still add up.
func TestAllocManyLiveBlocks(t *testing.T) {
	t.Parallel()
	if inGuest {
		t.Skip("too slow under emulation")
	}
	const rounds = 20000
	rec := record(t, "--alloc", "--alloc-interval", "100", "--alloc-rate", "0", "--", workload(t, "heap"), "leak", fmt.Sprint(rounds))
	if rec.dropped() > 0 {
		t.Skipf("wick was kept from running: %v", rec.Comments)
	}
	expectAbout(t, "large blocks", rec.valued("inuse_objects").through("leak_block"), rounds, 0.1)
	expectAbout(t, "small blocks", rec.valued("inuse_objects").through("leak_small"), rounds, 0.25)
}

func liveBytesAre(want int64) func(*recording) bool {
	return func(window *recording) bool {
		return window.valued("inuse_space").through("by_malloc").count() == want
	}
}

func TestAllocLiveAcrossWindows(t *testing.T) {
	t.Parallel()
	dir, _ := makeCgroup(t, "alloc")
	h, bystander := startHeap(t, "heap", "hold_then_free", 40), startHeap(t, "heap", "look_at_malloc", 0)
	check(t, os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte(fmt.Sprint(h.pid)), 0))
	a := startAgent(t, "--cgroup", dir, "--interval", "1s", "--alloc", "--alloc-interval", "4K")
	bystander.goOn()
	expectText(t, bystander.succeed().stdout, "untouched")
	h.goOn()
	a.waitForWindow("40 live blocks", liveBytesAre(40*mebibyte))
	h.goOn()
	later := a.waitForWindow("20 live blocks", liveBytesAre(20*mebibyte))
	expectShare(t, later.valued("inuse_space").through("by_malloc"), 1, "keep their names and labels", func(s sample) bool {
		return matching("_start;.*;main;hold_then_free;by_malloc")(s) && s.number("pid") == int64(h.pid)
	})
	expectText(t, reportText(t, "--sample-type", "inuse_space", a.dir), "20.00MB")
	expectText(t, reportText(t, "--sample-type", "alloc_space", a.dir), "40.00MB")
	h.goOn()
	h.succeed()
	a.waitForWindow("the blocks to go with their process", liveBytesAre(0))
}

func TestAllocFollowsChildrenAndLibraries(t *testing.T) {
	t.Parallel()
	h := startHeap(t, "heap", "in_child", 0, "HEAP_LIBRARY="+workload(t, "allocator.so"))
	a := startAgent(t, h.target("--interval", "1s", "--alloc", "--probe", "uprobe:allocator:free")...)
	h.goOn()
	a.waitForWindow("the child's calls of libc and of its library", func(window *recording) bool {
		allocated := window.valued("alloc_space").where(func(s sample) bool { return s.number("pid") != int64(h.pid) })
		return allocated.through("by_munmap").count() > 0 && allocated.where(matching(".*;trickle")).count() > 0 &&
			window.valued("events").where(matching(".*;trickle;free")).count() > 0
	})
}

func TestAllocBacksOff(t *testing.T) {
	t.Parallel()
	h := startHeap(t, "heap", "rush", 0)
	a := startAgent(t, h.target("--interval", "1s", "--alloc", "--alloc-interval", "4K", "--alloc-rate", "500")...)
	h.goOn()
	h.waitForOutput("left alone")
	a.waitForOutput("more than 500 times a second")
	resumed := a.waitForWindow("probes to come back", func(window *recording) bool {
		return window.valued("alloc_space").through("trickle").labelled("alloc", "partial").count() > 0
	})
	expectAbout(t, "live, but freed unseen", resumed.valued("inuse_space").through("by_malloc"), 0, 0)
	var pauses int64
	for _, window := range a.stop() {
		pauses += window.counter("samples.alloc_pauses")
	}
	expectEqual(t, "pauses", pauses, int64(1))
}

// A download holds up the names, and with them wick's end.
func TestAllocLeavesWhenSamplingStops(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.sh("build gcc; detach served")
	var downloads atomic.Int32
	url := serveLocally(t, func(_ http.ResponseWriter, r *http.Request) {
		downloads.Add(1)
		<-r.Context().Done()
		downloads.Add(-1)
	})
	h, nameless := startHeap(t, "heap", "rush", 0), start(t, p.path("prog"), "3600000")
	r := startRecord(t, h.target("-p", fmt.Sprint(nameless.pid), "--alloc", "--alloc-rate", "0",
		"--debuginfod", url, "--cache-dir", p.path("cache"))...)
	h.goOn()
	nameless.waitForCPU(50 * time.Millisecond)
	expectEqual(t, "output while it is probed", h.stdout.String(), "ready\n")
	r.signal(syscall.SIGINT)
	h.waitForOutput("left alone")
	nameless.kill()
	waitFor(t, "a download that goes on", func() bool { return downloads.Load() > 0 })
}

func TestAllocLeavesNothingAfterAKill(t *testing.T) {
	t.Parallel()
	h := startHeap(t, "heap", "rush", 0)
	r := startRecord(t, h.target("--alloc", "--alloc-rate", "0")...)
	h.goOn()
	h.waitForCPU(20 * time.Millisecond)
	expectEqual(t, "output while it is probed", h.stdout.String(), "ready\n")
	r.signal(syscall.SIGKILL)
	h.waitForOutput("left alone")
}

// Nearly all of its time is spent under a return probe, or in the kernel's page for uprobes.
func TestAllocKeepsCPUStacks(t *testing.T) {
	t.Parallel()
	h := startHeap(t, "heap", "churn", 60000)
	a := startAgent(t, h.target("--interval", "1s", "--alloc", "--alloc-rate", "0", "--alloc-interval", "16M")...)
	h.goOn()
	a.waitForWindow("whole stacks through the probes", func(window *recording) bool {
		all := window.valued("samples")
		whole := all.where(matching("_start;.*;main;churn(;.*)?")).count()
		return whole > 20 && whole*10 >= all.count()*9
	})
}
