package e2e

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/pprof/profile"
)

// testPeriod is that of testFrequency: the weight of one sampled short wait.
const testPeriod = time.Second / 997

// timed is a line that the workload `waits` printed.
type timed struct {
	name      string
	tid       int64
	wall, cpu time.Duration
	queued    time.Duration // since the thread began
}

func timings(t testing.TB, printed string) (all []timed) {
	for _, line := range strings.Split(printed, "\n") {
		var one timed
		if _, err := fmt.Sscan(line, &one.name, &one.tid, &one.wall, &one.cpu, &one.queued); err == nil {
			all = append(all, one)
		}
	}
	if len(all) == 0 {
		t.Fatalf("no timings in %q", printed)
	}
	return all
}

// timeOf sums a sample type over samples of this recording.
func (r *recording) timeOf(sampleType string, all samples) (sum time.Duration) {
	for i, known := range r.SampleType {
		if known.Type == sampleType && known.Unit == "nanoseconds" {
			for _, s := range all {
				sum += time.Duration(s.Value[i])
			}
			return sum
		}
	}
	panic("no sample type " + sampleType)
}

func (all samples) ofThread(tid int64) samples {
	return all.where(func(s sample) bool { return s.number("tid") == tid })
}

func isWait(s sample) bool {
	return s.label("state") != ""
}

func expectNear(t testing.TB, what string, got, want, slack time.Duration) {
	t.Helper()
	t.Logf("%s: %v of %v (%+.2f%%)", what, got, want, 100*float64(got-want)/float64(want))
	if got < want-slack || got > want+slack {
		t.Errorf("%s is %v, want %v give or take %v", what, got, want, slack)
	}
}

func waitMilliseconds(length time.Duration) string {
	if os.Getenv("WICK_GUEST") != "" {
		length *= 3
	}
	return fmt.Sprint(length.Milliseconds())
}

// onDisk is a command whose working directory is on a disk, or "" with the same command if none is.
func onDisk(t testing.TB, argv ...string) (string, []string) {
	var system syscall.Statfs_t
	check(t, syscall.Statfs(buildDir, &system))
	const ext4, xfs, btrfs = 0xef53, 0x58465342, 0x9123683e
	if !contains([]uint32{ext4, xfs, btrfs}, uint32(system.Type)) {
		return "", concat([]string{"env", "-C", t.TempDir()}, argv)
	}
	return buildDir, concat([]string{"env", "-C", buildDir}, argv)
}

func TestWaitsOfEveryKind(t *testing.T) {
	disk, argv := onDisk(t, workload(t, "waits"), "kinds", waitMilliseconds(1500*time.Millisecond))
	rec := record(t, concat([]string{"--wall", "--"}, argv)...)
	states := map[string]string{"in_sleep": "sleep", "in_futex": "sleep", "in_pipe": "sleep", "contending": "runnable"}
	if disk != "" {
		states["on_disk"] = "io"
	}
	for _, thread := range timings(t, rec.stdout) {
		own := rec.samples.ofThread(thread.tid).through(thread.name)
		offCPU := rec.timeOf("off_cpu", own)
		// What a hypervisor takes is neither CPU time nor a wait, but has ticks.
		ticked := rec.timeOf("cpu", own) - thread.cpu
		if ticked < 0 {
			ticked = 0
		}
		expectNear(t, thread.name+" off the CPU", offCPU, thread.wall-thread.cpu, (thread.wall-thread.cpu)/20+ticked+2*testPeriod)
		expectNear(t, thread.name+" wall time", rec.timeOf("wall", own), thread.wall, thread.wall/20)
		expectNear(t, thread.name+" waits and CPU between them", offCPU+rec.timeOf("cpu_delta", own), thread.wall, thread.wall/20)
		if got := rec.timeOf("cpu", own.where(isWait)); got != 0 {
			t.Errorf("%s: waits have %v of CPU time, which counts it twice", thread.name, got)
		}
		expectNear(t, thread.name+" weights", time.Duration(own.count())*testPeriod, thread.wall, thread.wall/5)
		expectShare(t, own, 0.99, "with whole stacks", complete)
		expectShare(t, own.where(isWait), 0.99, "with a kernel stack, without wick's frames", func(s sample) bool {
			return len(s.kernel) > 0 && !strings.Contains(s.stack(), "bpf_")
		})

		if thread.queued > 0 {
			runnable := rec.timeOf("off_cpu", rec.samples.ofThread(thread.tid).labelled("state", "runnable"))
			expectNear(t, thread.name+" runnable", runnable, thread.queued, thread.wall/20)
		}
		state := states[thread.name]
		blocked := offCPU - rec.timeOf("off_cpu", own.labelled("state", "runnable"))
		if got := rec.timeOf("off_cpu", own.labelled("state", state)); state == "runnable" {
			expectNear(t, "contention", got, offCPU, offCPU/20)
		} else if state != "" && (got < blocked*9/10 || got == 0) {
			t.Errorf("%s: %v in the state %s, of %v blocked", thread.name, got, state, blocked)
		}
	}
	if rec.dropped() != 0 {
		t.Errorf("lost samples: %v", rec.Comments)
	}
}

func TestWaitsThatAreShortAreSampledWithoutBias(t *testing.T) {
	rec := record(t, "--off-cpu", "--", workload(t, "waits"), "rhythm", waitMilliseconds(2*time.Second))
	for _, nap := range timings(t, rec.stdout) {
		own := rec.samples.through(nap.name)
		// Four standard deviations of a count of samples.
		chance := time.Duration(4 * math.Sqrt(float64(nap.wall)*float64(testPeriod)))
		expectNear(t, nap.name, rec.timeOf("off_cpu", own), nap.wall-nap.cpu, chance)
	}
}

func TestWaitsAmongManySwitches(t *testing.T) {
	rec := record(t, "--off-cpu", "--", workload(t, "waits"), "switches", waitMilliseconds(700*time.Millisecond))
	for _, thread := range timings(t, rec.stdout) {
		waits := rec.samples.ofThread(thread.tid).where(isWait)
		expectNear(t, thread.name, rec.timeOf("off_cpu", waits)+rec.timeOf("cpu_delta", waits), thread.wall, thread.wall/5)
		if most := int(thread.wall/testPeriod) + 10; len(waits) > most {
			t.Errorf("%s has %d samples of waits, want at most %d", thread.name, len(waits), most)
		}
	}
}

func TestWaitsOnAnotherCPUNeverExceedWallTime(t *testing.T) {
	rec := record(t, "--off-cpu", "--", workload(t, "waits"), "migration", waitMilliseconds(700*time.Millisecond))
	for _, thread := range timings(t, rec.stdout) {
		got := rec.timeOf("off_cpu", rec.samples.ofThread(thread.tid).through("wandering"))
		// Each of the two kinds of short wait is right to within one period.
		if got > thread.wall+2*testPeriod || got < (thread.wall-thread.cpu)*8/10 {
			t.Errorf("%v off the CPU in %v, of which %v were on it", got, thread.wall, thread.cpu)
		}
	}
}

func waitUntilAsleep(t testing.TB, pid int) {
	waitFor(t, "the process to sleep", func() bool {
		call := string(must(os.ReadFile(fmt.Sprintf("/proc/%d/syscall", pid))))
		time.Sleep(20 * time.Millisecond)
		return strings.HasPrefix(call, fmt.Sprint(syscall.SYS_CLOCK_NANOSLEEP, " ")) &&
			call == string(must(os.ReadFile(fmt.Sprintf("/proc/%d/syscall", pid))))
	})
}

func TestWaitsThatBeganBeforeWickAreInEveryWindow(t *testing.T) {
	p := start(t, workload(t, "waits"), "stuck", "3600000")
	p.waitForOutput("stuck")
	waitUntilAsleep(t, p.pid)
	a := startAgent(t, "--off-cpu", "--interval", "1s", "-p", fmt.Sprint(p.pid))
	a.waitForWindows(2)
	for _, window := range a.stop() {
		own := window.samples.ofProcess(p.pid)
		if len(own) != 1 {
			t.Fatalf("%d samples, want one with a weight\n%v", len(own), own)
		}
		length := time.Duration(window.DurationNanos)
		expectNear(t, "the wait", window.timeOf("off_cpu", own), length, 0)
		expectNear(t, "its weight", time.Duration(own.count())*testPeriod, length, testPeriod+length/10000)
		expectShare(t, own, 1, "in the right place", func(s sample) bool {
			return matching("_start;.*;main;stuck;stuck_here;.*")(s) && strings.Contains(s.stack(), "nanosleep") &&
				len(s.kernel) > 1 && s.label("state") == "sleep" && s.label("comm") == "waits" && s.label("cgroup") != ""
		})
	}
}

func TestWaitsOfACgroupOutlastReloads(t *testing.T) {
	dir, within := makeCgroup(t, "waits")
	inside, outside := startInCgroup(t, dir, workload(t, "waits"), "stuck", "3600000"), start(t, workload(t, "waits"), "stuck", "3600000")
	inside.waitForOutput("stuck")
	waitUntilAsleep(t, inside.pid)
	settings := fmt.Sprintf("off-cpu: true\ninterval: 300ms\ncgroup: %s\n", dir)
	d := startDaemon(t, settings)
	d.reload(settings + "frequency: 49\n")
	windows := d.stop()
	for i, window := range windows {
		if i > 0 && windows[i-1].TimeNanos+windows[i-1].DurationNanos != window.TimeNanos {
			t.Errorf("window %d does not begin where the last ended", i)
		}
		own := window.samples.ofProcess(inside.pid).through("stuck_here").labelled("cgroup", within)
		expectNear(t, "the wait", window.timeOf("off_cpu", own), time.Duration(window.DurationNanos), 0)
		if other := window.samples.ofProcess(outside.pid); len(other) > 0 {
			t.Errorf("a process outside the cgroup has samples\n%v", other)
		}
	}
}

func TestWaitsFromInsideAPIDNamespace(t *testing.T) {
	inside := []string{hostTool(t, "unshare"), "-pf", "--mount-proc", "/bin/sh", "-c",
		`mkfifo "$1"; "$0" stuck 3600000 >"$1" & read _ <"$1"; sleep 0.1; shift; "$@"`,
		workload(t, "waits"), filepath.Join(t.TempDir(), "ready")}
	rec := startRecordUnder(t, inside, "--off-cpu", "-d", "200ms").finish()
	own := rec.samples.through("stuck_here")
	expectNear(t, "the wait", rec.timeOf("off_cpu", own), time.Duration(rec.DurationNanos), 0)
	expectShare(t, rec.samples.where(isWait), 1, "of threads in the namespace", func(s sample) bool {
		return s.number("tid") > 0 && s.number("tid") < 100
	})
}

func TestGuestWaitsOnCPUsThatComeAndGo(t *testing.T) {
	needFourCPUs(t)
	setOnline(t, 2, "0")
	r := startRecord(t, "--off-cpu")
	setOnline(t, 2, "1")
	setOnline(t, 3, "0")
	setOnline(t, 3, "1")
	pids := map[int64]int{}
	for _, cpu := range []int64{2, 3} {
		p := start(t, "taskset", "-c", fmt.Sprint(cpu), "env", "THREADS=1", workload(t, "waits"), "crowd", "3000")
		p.succeed()
		pids[cpu] = p.pid
	}
	all := r.stop().samples
	for cpu, pid := range pids {
		expectAtLeast(t, all.ofProcess(pid).through("dozing").labelled("state", "sleep"), 500, fmt.Sprint("of waits on CPU ", cpu))
	}
}

func TestWaitsAreSharedAmongWindows(t *testing.T) {
	a := startAgent(t, "--off-cpu", "--interval", "1s", "-p", fmt.Sprint(os.Getpid()))
	long := start(t, workload(t, "waits"), "stuck", "2200")
	crowd := exec.Command(workload(t, "waits"), "crowd", "2200")
	crowd.Env = append(os.Environ(), "THREADS=20")
	threads := timings(t, startCommand(t, crowd).succeed().stdout)
	long.succeed()
	var stuck time.Duration
	waited := map[int64]time.Duration{}
	for _, window := range a.stop() {
		stuck += window.timeOf("off_cpu", window.samples.ofProcess(long.pid).through("stuck_here").labelled("state", "sleep"))
		for _, thread := range threads {
			part := window.timeOf("off_cpu", window.samples.ofThread(thread.tid).through("dozing"))
			waited[thread.tid] += part
			if part > time.Duration(window.DurationNanos)+2*testPeriod {
				t.Errorf("%v of waits in a window of %v", part, time.Duration(window.DurationNanos))
			}
		}
	}
	expectNear(t, "the long wait", stuck, 2200*time.Millisecond, scaled(20*time.Millisecond))
	for _, thread := range threads {
		if got, want := waited[thread.tid], thread.wall-thread.cpu; got < want-want/50 || got > thread.wall+2*testPeriod {
			t.Errorf("thread %d waited %v, want %v", thread.tid, got, want)
		}
	}
}

func TestWaitsOfACrowdLengthenThePeriod(t *testing.T) {
	if os.Getenv("WICK_GUEST") != "" {
		t.Skip("too many switches for an emulator")
	}
	rec := record(t, "--off-cpu", "-F", "49", "--", "env", "THREADS=400", workload(t, "waits"), "crowd", "2000")
	var want time.Duration
	for _, thread := range timings(t, rec.stdout) {
		want += thread.wall - thread.cpu
	}
	expectNear(t, "all waits", rec.timeOf("off_cpu", rec.samples.through("dozing")), want, want/20)
	allowed := 490 * must(strconv.Atoi(rec.fact("cpus")))
	if period := must(strconv.Atoi(rec.fact("wait_period_ns"))); allowed < 5000 && period < 30e6 {
		t.Errorf("the period stayed at %d ns", period)
	}
}

func TestWaitsCarryTheirSpanBeforeTheyEnd(t *testing.T) {
	p := start(t, traceFile(t, "plain"), "600000")
	r := startRecord(t, "--off-cpu", "--traces", "-p", fmt.Sprint(p.pid))
	p.waitForCPU(scaled(200 * time.Millisecond))
	p.signal(syscall.SIGSTOP)
	time.Sleep(300 * time.Millisecond)
	rec := r.stop()
	stopped := inServices(rec.samples).labelled("state", "sleep").where(func(s sample) bool { return s.count > 200 })
	expectShare(t, stopped, 1, "in the right span", inItsSpan)
}

func TestWaitsHaveARuntimesFrames(t *testing.T) {
	const script = `import sys, time
def nap(): time.sleep(0.02)
def hang(): print("hangs", flush=True); time.sleep(3600)
while time.process_time() < 0.1: pass
for _ in range(int(sys.argv[1])): nap()
hang()`
	python := installations(t, "WICK_TEST_PYTHONS", "/usr", "python3")[0].program("python3")
	r := startRecord(t, "--off-cpu", "-p", fmt.Sprint(os.Getpid()))
	p := start(t, python, "-c", script, "20")
	p.waitForOutput("hangs")
	time.Sleep(200 * time.Millisecond)
	rec := r.stop()
	asleep := rec.samples.ofProcess(p.pid).labelled("state", "sleep")
	expectNear(t, "the naps", rec.timeOf("off_cpu", asleep.through("nap")), 400*time.Millisecond, 80*time.Millisecond)
	if got := rec.timeOf("off_cpu", asleep.through("hang")); got < 150*time.Millisecond {
		t.Errorf("%v in the wait that has not ended\n%v", got, asleep)
	}
}

func TestWaitsOfACommandLeaveOutItsLaunch(t *testing.T) {
	rec := record(t, "--off-cpu", "--", workload(t, "waits"), "stuck", "100")
	expectShare(t, rec.samples.where(isWait), 1, "of the command itself", func(s sample) bool {
		return s.label("comm") == "waits" || s.label("state") != "sleep"
	})
	folded := run(t, wickPath(), "report", "--format", "folded", "--sample-type", "off_cpu", rec.path)
	if !strings.Contains(folded, "stuck_here") {
		t.Errorf("the wait is missing from\n%s", folded)
	}
}

func TestWaitsReachExportersWithoutAddingCPUTime(t *testing.T) {
	server := startReceiver(t, nil)
	p := start(t, workload(t, "waits"), "migration", "600000")
	a := startAgent(t, "--wall", "--interval", "1s", "-p", fmt.Sprint(p.pid), "--export", "pyroscope="+server.URL)
	a.waitForWindows(2)
	waitFor(t, "an upload", func() bool { return len(server.uploads()) > 0 })
	p.kill()
	windows := a.stop()
	sent, stored := map[string]time.Duration{}, map[string]time.Duration{}
	for _, request := range server.uploads() {
		for _, series := range pyroscopeSeries(request.body) {
			pushed := must(profile.ParseData(series.Profile))
			for i, known := range pushed.SampleType {
				for _, s := range pushed.Sample {
					if pushed.TimeNanos == windows[0].TimeNanos {
						sent[series.Labels["__name__"]+":"+known.Type] += time.Duration(s.Value[i])
					}
				}
			}
		}
	}
	all := windows[0].samples
	stored["process_cpu:samples"] = time.Duration(all.count() - all.where(isWait).count())
	for name, sampleType := range map[string]string{"process_cpu": "cpu", "off_cpu": "off_cpu", "wall": "wall"} {
		stored[name+":"+sampleType] = windows[0].timeOf(sampleType, all)
	}
	if !reflect.DeepEqual(sent, stored) {
		t.Errorf("sent %v, want %v", sent, stored)
	}
}

func TestWaitsNeedTheClockForWallTime(t *testing.T) {
	r := runWick(t, "record", "--wall", "--event", "page-faults", "-o", os.DevNull, "--", "true")
	if r.status == 0 || !strings.Contains(r.stderr, "--wall needs CPU time") {
		t.Errorf("status %d: %s", r.status, r.stderr)
	}
}
