package e2e

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const (
	goSource   = "../workloads/go/main.go"
	fromWorker = "runtime.goexit;main.worker;"
	intoC      = ".*_Cfunc_.*;runtime.cgocall;runtime.asmcgocall;"
	intoGo     = "c_call_back;callback;crosscall2;runtime.cgocallback;runtime.cgocallbackg;" +
		"runtime.cgocallbackg1;_cgoexp_.*;main.callback;"
)

// goMode is a mode of the workload, and the chains of its samples, each of which must be seen.
type goMode struct {
	name            string
	chains, passing []string
}

var goModes = []goMode{
	{name: "leaves", chains: []string{fromWorker + "main.leaves;main.framed;main.tiny"}},
	{name: "system", chains: []string{fromWorker + "main.system;runtime.Callers;runtime.callers;runtime.systemstack;runtime.callers.func1;..."}},
	{name: "deep"},
	{name: "growth", chains: []string{"runtime.goexit;main.grower;main.grow( x\\d+)?;runtime.morestack;runtime.newstack;..."},
		passing: []string{fromWorker + "main.growth"}},
	{name: "yields", passing: []string{fromWorker + "main.yields"}},
	{name: "clock", chains: []string{fromWorker + "main.clock;time.Now;(time|runtime).*;...;.*(vdso|clock_gettime).*"}},
	{name: "signals", chains: []string{fromWorker + "main.signals;syscall.Tgkill;syscall.RawSyscall;syscall.RawSyscall6;.*Syscall6;.*;runtime.sigtramp;runtime.sigtrampgo;..."},
		passing: []string{fromWorker + "main.signals;syscall.Get.*;..."}},
	{name: "preempted", chains: []string{fromWorker + "main.preempted;main.spin"},
		passing: []string{"runtime.goexit;main.stopper;..."}},
	{name: "fault", chains: []string{fromWorker + "main.fault;main.load;runtime.sigpanic;runtime.panicmem;runtime.gopanic;...;main.rescue;main.spin"}},
	{name: "forks", chains: []string{fromWorker + "main.forks;syscall.ForkExec;syscall.forkExec;syscall.forkAndExecInChild;syscall.forkAndExecInChild1;syscall.rawVforkSyscall"},
		passing: []string{fromWorker + "main.forks;syscall.ForkExec;syscall.forkExec;..."}},
	{name: "labels"},
}

var cgoModes = []goMode{
	{name: "cgo", chains: []string{fromWorker + "main.intoC;" + intoC + "c_outer;c_spin"}},
	{name: "callbacks", chains: []string{
		fromWorker + "main.callbacks;" + intoC + intoGo + intoC + intoGo + "main.spin",
		fromWorker + "main.callbacks;" + intoC + intoGo + intoC + intoGo + intoC + "c_outer;c_spin"}},
	{name: "crossings", passing: []string{
		fromWorker + "main.crossings;" + intoC + intoGo + "main.spin",
		fromWorker + "main.crossings;" + intoC + "c_call_back;callback;.*(cgo|pthread|plt|tls_get).*;..."}},
	{name: "thread"},
}

var (
	// What may come on top of any frame.
	goInterruption = regexp.MustCompile(`^(main\.cpuTime|runtime\.(asyncPreempt|morestack.*|sigreturn.*)|gogo|.*(__restore_rt|rt_sigreturn))$`)
	// cgo's own C function may end in a jump, and so leave no frame.
	cgoStubs = regexp.MustCompile(`;_cgo_[0-9a-f]+_Cfunc_[^;]*`)
	// What the runtime does for a frame differs with every version.
	goInternal = regexp.MustCompile(`^(runtime[./].*|internal/.*|gosave_.*|_cgo_(topofstack|wait|release).*|memeqbody|aeshashbody|.*(vdso|clock_gettime).*)$`)
	// Without its debug file, libc has no name for a thread's root.
	inCThread = follows(fromThread + "c_thread|threadentry|_cgo_.*;...")
	goRoot    = regexp.MustCompile(`^(runtime\.(goexit|mstart|rt0_go|mcall|morestack|clone)|gogo|_rt0_.*)$`)
)

// goStack has a sample's names as they are in every version and build.
func goStack(s sample) sample {
	stack := strings.ReplaceAll(s.userStack(), ".abi0", "")
	// Before Go 1.27 a wrapper between Go's two calling conventions has its function's name.
	stack = strings.ReplaceAll(stack, "runtime.cgocallbackg;runtime.cgocallbackg;", "runtime.cgocallbackg;")
	s.user = strings.Split(cgoStubs.ReplaceAllString(stack, ""), ";")
	return s
}

func goSamples(rec *recording, program string) (all samples) {
	for _, s := range rec.samples.labelled("comm", program) {
		all = append(all, goStack(s))
	}
	return all
}

func uninterrupted(s sample) sample {
	for i, name := range s.user {
		if i > 0 && goInterruption.MatchString(name) {
			s.user = s.user[:i]
			break
		}
	}
	return s
}

// inProgram leaves out the runtime's frames at the leaf, but never all of the program's.
func inProgram(s sample) sample {
	for end := len(s.user); end > 1; end-- {
		if !goInternal.MatchString(s.user[end-1]) {
			s.user = s.user[:end]
			break
		}
	}
	return s
}

func goRooted(s sample) bool {
	return len(s.user) > 0 && goRoot.MatchString(s.user[0]) || rooted(s) || complete(s) && len(s.user) > 2 && inCThread(s)
}

// eachGo runs a test with the directory of each version's workloads.
func eachGo(t *testing.T, test func(t *testing.T, dir string)) {
	if os.Getenv("WICK_TEST_GOS") == "" {
		test(t, filepath.Dir(workload(t, "go-plain")))
		return
	}
	eachInstallation(t, "WICK_TEST_GOS", "", "go", func(t *testing.T, in installation) {
		dir := filepath.Join(buildDir, "workloads-"+in.name)
		run(t, "../workloads/go/build.sh", in.program("go"), dir)
		test(t, dir)
	})
}

func TestRuntimeGoStacks(t *testing.T) {
	eachGo(t, func(t *testing.T, dir string) {
		withC := concat(goModes, cgoModes)
		builds := []struct {
			name  string
			modes []goMode
		}{
			{"go-plain", goModes}, {"go-pie-stripped", goModes}, {"go-cgo", withC},
			{"go-library", cgoModes}, {"go-cgo-stripped", []goMode{{name: "deep"}, {name: "callbacks"}}},
		}
		script := ""
		for _, build := range builds {
			script += fmt.Sprintf("'%s' 50 1.2s", filepath.Join(dir, build.name))
			for _, mode := range build.modes {
				script += " " + mode.name
			}
			script += " & "
		}
		rec := record(t, "--", "/bin/sh", "-c", script+"wait")
		if strings.Contains(rec.stderr, "goroutine ") {
			t.Fatalf("a workload failed:\n%s", rec.stderr)
		}
		cold, total := rec.counter("samples.cold"), rec.samples.count()
		t.Logf("%d of %d samples took the cold path", cold, total)
		if cold < total/20 || cold > total*4/5 {
			t.Error("one path went untested")
		}
		for _, build := range builds {
			build := build
			all := goSamples(rec, build.name)
			if build.name == "go-library" {
				all = onceBriefed(all)
			}
			t.Run(build.name, func(t *testing.T) { judgeGoBuild(t, all, build.modes) })
		}
	})
}

// BPF cannot find a shared library's goroutines until the agent has told it how.
func onceBriefed(all samples) samples {
	first := int64(math.MaxInt64)
	for _, s := range all {
		if when := s.time().UnixNano(); s.label("mode") != "" && when < first {
			first = when
		}
	}
	return all.where(func(s sample) bool { return s.time().UnixNano() >= first })
}

func judgeGoBuild(t *testing.T, all samples, modes []goMode) {
	expectShare(t, all, 0.995, "reach their root", goRooted)
	logExact(t, all, goRooted)
	expectShare(t, all, 1, "have no problem", func(s sample) bool { return s.label("runtime_problem") == "" })
	for _, mode := range modes {
		mode := mode
		t.Run(mode.name, func(t *testing.T) {
			own := all.labelled("mode", mode.name)
			switch {
			case mode.name == "deep":
				judgeGoLines(t, all.through("main.descend"))
			case mode.name == "labels":
				judgeGoLabels(t, all)
			case mode.name == "thread":
				chain := fromThread + "c_thread;" + intoGo
				expectSeen(t, all, chain+"main.spin", chain+intoC+"c_outer;c_spin")
			case mode.chains == nil && mode.passing == nil:
				judgeUnnamedC(t, own)
			default:
				judgeGoMode(t, own, mode)
			}
		})
	}
}

func judgeGoMode(t *testing.T, own samples, mode goMode) {
	// Once the scheduler has chosen it, a goroutine lends its labels to a stack that is not its own.
	// One that is ending has no frames of the program's left.
	own = own.where(func(s sample) bool { return !s.has("runtime.execute") && !s.has("runtime.goexit1") })
	onChain := follows(concat(mode.chains, mode.passing)...)
	bad := own.where(func(s sample) bool { return !onChain(inProgram(uninterrupted(s))) })
	// A mode has about 100 samples, of which one may fall where a switch is half made.
	if bad.count() > 1+own.count()/100 {
		t.Errorf("%d of %d samples are not on a known chain:\n%v", bad.count(), own.count(), bad)
	}
	expectAtLeast(t, own, 5, "have the mode's label")
	expectSeen(t, own, mode.chains...)
}

func judgeGoLines(t *testing.T, deep samples) {
	line := func(function, marker string) string { return at(t, goSource, "main."+function, "// "+marker) }
	spinning := deep.through("main.spin").where(func(s sample) bool { return len(uninterrupted(s).user) == len(s.user) })
	expectAtLeast(t, spinning, 50, "are 500 deep")
	expectSourceChain(t, spinning, 0.99, strings.Join([]string{
		"runtime.goexit.*", line("worker", "runs the mode"), line("deep", "descends"),
		line("descend", "recurses") + " x499", line("descend", "calls inlined"),
		line("inlined", "calls spin"), line("spin", "spins")}, ";"))
}

// C lies right after Go's last function, and must not take its name.
func judgeUnnamedC(t *testing.T, own samples) {
	unnamed := `go-cgo-stripped\+0x[0-9a-f]+`
	call := `[^;]*_Cfunc_[^;]*;runtime.cgocall;runtime.asmcgocall;((c_\w+|callback|` + unnamed + `);)+`
	back := `crosscall2;runtime.cgocallback;(runtime.cgocallbackg1?;){2}_cgoexp_[^;]*;main.callback;`
	inC := matching(fromWorker + "main.callbacks;" + call + back + call + back + call + unnamed)
	expectAtLeast(t, own.where(inC), 5, "are in unnamed C")
}

func judgeGoLabels(t *testing.T, all samples) {
	numbered := func(s sample) (count int) {
		for key := range s.Label {
			if strings.HasPrefix(key, "key") && s.label(key) == "value"+key[3:] {
				count++
			}
		}
		return count
	}
	expectShare(t, all.labelled("case", "several"), 1, "have their 12 labels", func(s sample) bool { return numbered(s) == 12 })
	many := all.where(func(s sample) bool { return numbered(s) > 12 })
	expectShare(t, many, 1, "have at most 16 labels", func(s sample) bool { return numbered(s) <= 16 })
	expectShare(t, all.labelled("case", "odd"), 1, "have bounded, valid labels", func(s sample) bool {
		return s.label("long") == strings.Repeat("x", 1024) && s.label("bytes") == "a\uFFFD" &&
			s.Label[strings.Repeat("k", 500)] == nil && s.Label["empty"] == nil
	})
	expectShare(t, all.labelled("case", "forged"), 1, "keep wick's own labels", func(s sample) bool {
		return s.label("app_pid") == "1" && s.label("app_comm") == "init" && s.label("app_container") == "other" &&
			s.Label["pid"] == nil && s.number("pid") > 1 && s.label("container") != "other" && s.number("end_timestamp_ns") > 1
	})
	spinning := all.through("main.spinWith").through("main.spin")
	expectShare(t, spinning, 1, "have labels", func(s sample) bool { return s.label("case") != "" || numbered(s) > 12 })
}

// Each run is gone before it is drained, and never reaches BPF's tables.
func TestRuntimeGoShortProcesses(t *testing.T) {
	script := `"$0" 100 0 leaves; for i in 1 2 3 4 5 6 7 8 9 10; do "$0" 10 0 system callbacks; done`
	rec := record(t, "--", "/bin/sh", "-c", script, workload(t, "go-cgo"))
	all := goSamples(rec, "go-cgo")
	expectShare(t, all, 0.99, "reach their root", goRooted)
	for _, mode := range []string{"system", "callbacks"} {
		own := all.through("main." + mode)
		expectAtLeast(t, own, 50, "are in "+mode)
		expectShare(t, own, 0.99, "have their label", func(s sample) bool { return s.label("mode") == mode })
	}
}

// A preemption is over too soon for the clock to find it.
func TestRuntimeGoPreemption(t *testing.T) {
	eachGo(t, func(t *testing.T, dir string) {
		program := filepath.Join(dir, "go-plain")
		rec := record(t, "--probe", "uprobe:"+program+":runtime.asyncPreempt2", "--",
			"env", "GOMAXPROCS=1", program, "150", "1.2s", "preempted")
		var hits samples
		for _, s := range rec.valued("events") {
			hits = append(hits, goStack(s))
		}
		expectShare(t, hits, 1, "reach their root", goRooted)
		inSpin := hits.through("main.spin")
		expectAtLeast(t, inSpin, 3, "have preempted main.spin")
		expectShare(t, inSpin, 1, "go on at the interrupted instruction",
			matching(fromWorker+"main.preempted;main.spin;runtime.asyncPreempt(;runtime.asyncPreempt2)+"))
	})
}

// From the moment that a child of vfork wakes its parent, the stack is the parent's again.
func TestRuntimeGoChildOfVfork(t *testing.T) {
	script := `"$0" 20 0 forks; for i in 1 2 3 4 5 6 7 8 9 10; do /bin/true; done`
	rec := record(t, "--probe", "sched:sched_waking", "--", "/bin/sh", "-c", script, workload(t, "go-plain"))
	inRelease := regexp.MustCompile(`mm_\w*release[^;]*;(complete_vfork_done;)?complete;`)
	waking := rec.valued("events").where(func(s sample) bool { return inRelease.MatchString(s.stack()) })
	expectShare(t, waking, 1, "have no user stack", sample.stackless)
	expectAtLeast(t, waking.through("[exit]"), 1, "have failed to start")
	expectAtLeast(t, waking.through("[exec]"), 1, "have started")
}

// sharesThrough gives the share of the samples that each function is part of.
func sharesThrough(all samples) shares {
	weights, total := shares{}, float64(all.count())
	for _, s := range all {
		seen := map[string]bool{}
		for _, name := range goStack(s).user {
			if !seen[name] {
				weights[name] += float64(s.count) / total
			}
			seen[name] = true
		}
	}
	return weights
}

// Both profile the same run of gofmt, which has runtime/pprof built in.
func TestRuntimeGoAgreesWithPprof(t *testing.T) {
	prefix := filepath.Dir(filepath.Dir(must(filepath.EvalSymlinks(hostTool(t, "go")))))
	eachInstallation(t, "WICK_TEST_GOS", prefix, "gofmt", func(t *testing.T, in installation) {
		sources := filepath.Join(strings.TrimSpace(run(t, "env", "-u", "GOROOT", in.program("go"), "env", "GOROOT")), "src")
		own := filepath.Join(t.TempDir(), "own.pprof")
		// On a busy machine Go's timers miss short spells of a thread, and fire along with preemptions.
		args := []string{"--", "env", "GOMAXPROCS=1", "GODEBUG=asyncpreemptoff=1", in.program("gofmt"), "-cpuprofile", own, "-l"}
		for _, dir := range []string{"net", "crypto", "syscall", "encoding"} {
			args = append(args, filepath.Join(sources, dir)+"/")
		}
		ours := record(t, args...).samples.labelled("comm", "gofmt")
		theirs := readProfile(t, own).samples
		expectAtLeast(t, theirs, 50, "in gofmt's own profile")
		expectShare(t, ours, 0.999, "reach their root", func(s sample) bool { return goRooted(goStack(s)) })

		our, their := sharesThrough(ours), sharesThrough(theirs)
		for _, name := range their.hottest(30) {
			share := their[name]
			report := t.Logf
			if math.Abs(our[name]-share) > 0.03+4*math.Sqrt(share*(1-share)/float64(theirs.count())) {
				report = t.Errorf
			}
			report("%5.1f%% in wick, %5.1f%% in runtime/pprof: %s", 100*our[name], 100*share, name)
		}
	})
}
