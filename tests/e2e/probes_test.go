package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
)

const lostStack = "[truncated: stack lost]"

func expectHits(t *testing.T, rec *recording, probe string, want int, stack string) {
	t.Helper()
	hits := rec.valued("events").labelled("probe", probe)
	if hits.count() != int64(want) {
		t.Errorf("%s: %d hits, want %d; %v\n%v", probe, hits.count(), want, rec.Comments, hits)
	}
	whole := hits.where(func(s sample) bool { return !s.has(lostStack) && s.truncation() != "ring full" })
	expectShare(t, whole, 1, "of "+probe+" have the stack and a time", func(s sample) bool {
		return matching(stack)(s) && s.count == 1 && s.time().UnixNano() >= rec.TimeNanos
	})
}

const (
	inProbed  = "[^;[]+;[^;]+;hit_in_thread;probed" // libc may have no names
	inSyscall = inProbed + ";syscall"
)

// The command is probed from its first instruction, in all its threads, and a twin of it is not.
func TestProbeCounts(t *testing.T) {
	t.Parallel()
	const hits = 2000
	heap := workload(t, "heap")
	probes := map[string]struct {
		each  int
		stack string
	}{
		"uprobe:" + heap + ":probed":            {1, inProbed},
		"usdt:" + heap + ":heap:plain":          {2, inProbed},
		"usdt:heap:heap:guarded":                {1, inProbed},
		"tracepoint:syscalls:sys_enter_getppid": {1, inSyscall},
		"syscalls:sys_exit_getppid":             {1, inSyscall},
	}
	args := []string{"--probe", "usdt:heap:heap:guarded"} // twice is once
	for probe := range probes {
		args = append(args, "--probe", probe)
	}
	twin := startHeap(t, "heap", "hits", hits)
	r := startRecord(t, concat(args, []string{"--", heap, "hits", fmt.Sprint(hits)})...)
	twin.goOn()
	twin.succeed()
	rec := r.finish()
	for probe, want := range probes {
		expectHits(t, rec, probe, want.each*hits, want.stack)
	}
	expectEqual(t, "default type", rec.DefaultSampleType, "cpu")
	expectText(t, rec.stderr, "--sample-type events")
	expectText(t, reportText(t, "--sample-type", "events", "-w", "probe=usdt:heap:heap:guarded", rec.path), "2000 events")
}

func TestProbeTracepoint(t *testing.T) {
	t.Parallel()
	rec := startHeap(t, "heap", "hits", 4).record("--probe", " Sched:Sched_Process_Fork ")
	expectHits(t, rec, "Sched:Sched_Process_Fork", 4, ".*;main;hits;.*pthread_create.*")
	expectShare(t, rec.valued("events"), 1, "end where the tracepoint is", func(s sample) bool {
		return s.has("kernel_clone") && !strings.Contains(s.stack(), "bpf")
	})
}

func TestProbeKprobe(t *testing.T) {
	t.Parallel()
	h := startHeap(t, "heap", "hits", 400)
	if _, err := os.Stat("/sys/bus/event_source/devices/kprobe"); err != nil {
		expectRefusal(t, nil, h.target("--probe", "kprobe:kernel_clone"), "CONFIG_KPROBE_EVENTS")
		t.Skip("this kernel has no kprobes")
	}
	expectRefusal(t, nil, h.target("--probe", "kprobe:no_such_thing"), "no function 'no_such_thing'")
	rec := h.record("--probe", "kprobe:kernel_clone")
	expectHits(t, rec, "kprobe:kernel_clone", 4, ".*;main;hits;.*pthread_create.*")
	expectShare(t, rec.valued("events"), 1, "end in the function", func(s sample) bool {
		return strings.HasSuffix(s.stack(), ";kernel_clone")
	})
}

// Hits that find the ring full lose their stacks, and are still counted.
func TestProbeCountsPastAFullRing(t *testing.T) {
	t.Parallel()
	const probe, hits = "syscalls:sys_enter_getppid", 40000
	h := startHeap(t, "heap", "hits", hits)
	r := startRecord(t, h.target("--probe", probe)...)
	r.signal(syscall.SIGSTOP)
	h.goOn()
	h.succeed()
	r.signal(syscall.SIGCONT)
	rec := r.finish()
	events := rec.valued("events")
	expectEqual(t, "hits", events.count(), int64(hits))
	expectAtLeast(t, events.through(lostStack), 1, "without a stack")
	expectEqual(t, "hits without a stack", events.through(lostStack).count() <= rec.dropped(), true)
}

func TestProbeRefusals(t *testing.T) {
	t.Parallel()
	heap, target := workload(t, "heap"), startSleeper(t)
	for probe, words := range map[string]string{
		"sched:no_such_thing":        "no tracepoint 'no_such_thing'",
		"syscalls:sys_enter_opem":    "no system call 'opem'",
		"uprobe:" + heap:             "is not CATEGORY:TRACEPOINT",
		"uprobe:" + heap + ":absent": "has no such function",
		"uprobe:" + heap + ":a::b":   "mangled",
		"uretprobe:" + heap + ":f":   "no return probes",
	} {
		expectRefusal(t, nil, []string{"-p", target, "--probe", probe}, words)
	}
	expectRefusal(t, nil, []string{"--probe", "uprobe:" + heap + ":probed"}, "needs targets")
	expectRefusal(t, nil, []string{"--alloc"}, "needs targets")
	expectRefusal(t, nil, []string{"-p", target, "--label", "probe=mine"}, "sets 'probe' itself")
	expectText(t, runWick(t, "agent", "--check", "--alloc").stderr, "needs targets")
	expectText(t, run(t, wickPath(), concat([]string{"doctor", "--alloc"}, btfOption())...), "wick can profile")
}

// The report reads windows from before and after a reload, whose sample types differ.
func TestProbeByReload(t *testing.T) {
	t.Parallel()
	h := startHeap(t, "heap", "hits", 400)
	settings := fmt.Sprintf("interval: 1s\npid: [%d, %s]\n", h.pid, startSleeper(t))
	d := startDaemon(t, settings, btfOption()...)
	d.reload(settings + "probe:\n  - syscalls:sys_enter_getppid\n")
	h.goOn()
	h.succeed()
	windows := d.stop()
	expectEqual(t, "types before", len(windows[0].SampleType), 2)
	expectText(t, reportText(t, "--sample-type", "events", d.dir), "400 events", fmt.Sprintf("in %d files", len(windows)))
	expectText(t, runWick(t, "report", "--sample-type", "wall", d.dir).stderr, "no sample type 'wall'")
}
