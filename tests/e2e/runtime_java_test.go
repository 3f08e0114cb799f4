package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

const (
	debianJava = "/usr/lib/jvm/default-java"
	// From the start of a thread, through the VM's call into Java.
	javaRoot = `...;\[call stub\] \.:0`
)

func eachJava(t *testing.T, test func(*testing.T, installation)) {
	eachInstallation(t, "WICK_TEST_JAVAS", debianJava, "java", test)
}

func javaMajorVersion(t *testing.T, java installation) int {
	return must(strconv.Atoi(regexp.MustCompile(`\d+`).FindString(run(t, java.program("java"), "--version"))))
}

// javaCommand runs a class of tests/workloads/java, each part of it for `cpu`.
func javaCommand(t *testing.T, java installation, flags []string, class string, cpu time.Duration, args ...string) []string {
	if inGuest {
		cpu *= 4 // emulated compilers are slow to catch up
	}
	return concat([]string{java.program("java")}, flags, []string{"-cp", workload(t, "java"), class,
		workload(t, "java/libchains.so"), fmt.Sprint(cpu.Milliseconds())}, args)
}

func recordCommand(t *testing.T, options, command []string) *recording {
	return record(t, concat(options, []string{"--"}, command)...)
}

// javaChains gives the chains of each mode of Chains.java.
func javaChains(t *testing.T) map[string][]string {
	source := workload(t, "java/Chains.java")
	in := func(method, marker string) string { return at(t, source, "Chains."+method, "// "+marker) }
	join := func(frames ...string) string { return strings.Join(frames, ";") }
	const lambda, native = `Chains\$\$Lambda.*`, ` Chains.java:0`
	main := join(javaRoot, in("main", "main"))
	measured := join(in("measured", "measured"), lambda)
	run := join(main, in("run", "runs"), measured)
	spin := in("spin", "spins")
	calls := join(in("outer", "outer"), in("inner", "inner"), spin)
	dispatch := join(run, in("dispatch", "dispatches"))
	measure := join(dispatch, in("measure", "measures"))
	chains := map[string][]string{
		"calls": {join(run, calls)},
		"deep": {join(run, in("deep", "deep"), in("descend", "descends")+" x499",
			in("descend", "bottom"), spin)},
		"dispatch": {dispatch, measure,
			join(measure, `Chains\$(?:Line|Wedge|Arch)\.(?:sides|corners) .*|\[vtable chunks\] .*`)},
		"intrinsic": {join(run, in("copy", "copies"), "...")},
		"vm":        {join(run, in("intoVm", "throwable"), "...")},
		"down":      {join(run, in("down", "down"), "Chains.spinInC"+native, "Java_Chains_spinInC")},
		"up": {join(run, in("up", "up"), "Chains.callBack"+native, "Java_Chains_callBack",
			in("calledBack", "called back"), spin)},
		"deoptimised": {join(main, in("run", "runs apart"), in("deoptimised", "deoptimised"),
			in("assume", "assumes"), lambda, in("invalidate", "invalidates"), measured, calls)},
		"virtual": {join(javaRoot, "...", `jdk.internal.vm.Continuation.enterSpecial .*`, "...",
			`Chains.lambda\$run.*`, measured, calls)},
		"resumed": {join(`\[truncated: unreadable stack\]`, "...", in("resumed", "resumed"), measured, calls)},
	}
	// Any method may stop to be compiled or deoptimised.
	const inVM = `\[[^u].*\] \.:0|(?:InterpreterRuntime|SharedRuntime)::.*;...`
	for mode, own := range chains {
		for _, chain := range own {
			chains[mode] = append(chains[mode], join(chain, inVM))
		}
	}
	return chains
}

// ofJavaMode leaves out the moments in which the workload reads its clock or renames its thread.
func ofJavaMode(all samples, mode string) samples {
	return all.labelled("thread_name", mode).where(func(s sample) bool {
		return !s.has("Chains.cpuMillis") && !s.has("Chains.nameThread")
	})
}

func expectJavaChains(t *testing.T, all samples, modes ...string) {
	t.Helper()
	chains := javaChains(t)
	for _, mode := range modes {
		t.Run(mode, func(t *testing.T) {
			own := ofJavaMode(all, mode)
			expectAtLeast(t, own, 100, "samples")
			expectSourceChain(t, own, 0.99, chains[mode]...)
			if mode != "resumed" {
				expectShare(t, own, 0.99, "complete", complete)
			}
		})
	}
}

func TestRuntimeJavaChains(t *testing.T) {
	t.Parallel() // it keeps one core busy
	modes := []string{"calls", "deep", "dispatch", "intrinsic", "vm", "down", "up"}
	eachJava(t, func(t *testing.T, java installation) {
		hasVirtualThreads := javaMajorVersion(t, java) >= 21
		for _, tier := range []struct {
			name  string
			flags []string
		}{{"default", nil}, {"C1", []string{"-XX:TieredStopAtLevel=1"}}, {"interpreted", []string{"-Xint"}}} {
			t.Run(tier.name, func(t *testing.T) {
				modes := modes
				if tier.name != "interpreted" {
					modes = concat(modes, []string{"deoptimised"})
				}
				if hasVirtualThreads {
					modes = concat(modes, []string{"virtual", "resumed"})
				}
				rec := recordCommand(t, nil, javaCommand(t, java, tier.flags, "Chains", 300*time.Millisecond, modes...))
				expectJavaChains(t, rec.samples, modes...)
				expectShare(t, ofJavaMode(rec.samples, "vm"), 0.3, "in the VM", func(s sample) bool {
					leaf := s.userLeaf()
					return leaf != nil && leaf.Mapping != nil && filepath.Base(leaf.Mapping.File) == "libjvm.so"
				})
				if tier.name != "interpreted" {
					expectShare(t, ofJavaMode(rec.samples, "intrinsic"), 0.5, "in a stub", matching(`.*;\[Stub.*`))
				}
				if rec.dropped() > 0 {
					t.Errorf("%d samples were dropped", rec.dropped())
				}
			})
		}
	})
}

// C2 inlines the loop twice, and puts the recursive call after both. -Xbatch waits for it to do so.
func TestRuntimeJavaInlinedLoop(t *testing.T) {
	eachJava(t, func(t *testing.T, java installation) {
		rec := recordCommand(t, nil, javaCommand(t, java, []string{"-Xbatch"}, "Chains", 300*time.Millisecond, "deep"))
		expectJavaChains(t, rec.samples, "deep")
		expectShare(t, ofJavaMode(rec.samples, "deep"), 0.9, "in inlined code", func(s sample) bool {
			return s.userLeaf() != nil && len(s.userLeaf().Line) > 1
		})
	})
}

// The JVM is older than wick, and in namespaces of its own with a /tmp that wick cannot see.
func TestRuntimeJavaRunningInNamespaces(t *testing.T) {
	eachJava(t, func(t *testing.T, java installation) {
		command := javaCommand(t, java, []string{"-XX:-UsePerfData"}, "Chains", time.Minute, "up")
		unshare := start(t, hostTool(t, "unshare"), concat([]string{"--mount", "--pid", "--fork", "--kill-child", "--mount-proc"}, command)...)
		unshare.waitForOutput("started")
		children := must(os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", unshare.pid)))
		jvm := strings.TrimSpace(string(children))
		var thread string
		waitFor(t, "the measured part", func() bool {
			for _, path := range must(filepath.Glob("/proc/" + jvm + "/task/*/comm")) {
				if name, _ := os.ReadFile(path); string(name) == "up\n" {
					thread = filepath.Dir(path)
				}
			}
			return thread != ""
		})
		used := func() time.Duration {
			return time.Duration(must(strconv.Atoi(strings.Fields(string(must(os.ReadFile(thread + "/schedstat"))))[0])))
		}
		recorder := startRecord(t, "-p", jvm, "--runtime-frames")
		until := used() + scaled(300*time.Millisecond)
		waitFor(t, "CPU time", func() bool { return used() > until })
		own := ofJavaMode(recorder.stop().samples, "up")
		expectAtLeast(t, own, 100, "samples")
		withGlue := strings.Replace(javaChains(t)["up"][0], "Java_Chains_callBack", "Java_Chains_callBack;.*;"+javaRoot, 1)
		expectSourceChain(t, own, 0.99, withGlue)
	})
}

// It is gone long before the first regular drain. The second is a program that BPF has seen.
func TestRuntimeJavaShortLived(t *testing.T) {
	eachJava(t, func(t *testing.T, java installation) {
		command := javaCommand(t, java, nil, "Chains", 200*time.Millisecond, "calls")
		rec := recordCommand(t, nil, concat([]string{"sh", "-c", `for run in 1 2 3; do "$@"; done`, "sh"}, command))
		own := ofJavaMode(rec.samples, "calls")
		expectAtLeast(t, own, 300, "samples")
		expectSourceChain(t, own, 0.95, javaChains(t)["calls"]...)
	})
}

func TestRuntimeJavaThreadsAreOneService(t *testing.T) {
	eachJava(t, func(t *testing.T, java installation) {
		rec := recordCommand(t, nil, javaCommand(t, java, nil, "Chains", 30*time.Millisecond, "crowd"))
		workers := rec.samples.where(func(s sample) bool { return strings.HasPrefix(s.label("thread_name"), "worker-") })
		threads, services := map[string]bool{}, map[string]bool{}
		for _, s := range workers {
			threads[s.label("thread_name")] = true
			services[s.label("service_name")+" "+s.label("comm")] = true
		}
		if len(threads) != 24 || len(services) != 1 {
			t.Errorf("%d threads in the services %v, want 24 in one", len(threads), services)
		}
		expectShare(t, workers, 0.9, "in Java", func(s sample) bool { return s.has("Chains.outer") && complete(s) })
	})
}

// Each class is unloaded, and the next put where it was, between its samples and their drain.
func TestRuntimeJavaReplacedCodeIsNeverMisnamed(t *testing.T) {
	t.Parallel()
	eachJava(t, func(t *testing.T, java installation) {
		for _, flags := range [][]string{{"-Xint"}, {"-Xbatch"}} {
			t.Run(flags[0], func(t *testing.T) {
				rec := recordCommand(t, nil, javaCommand(t, java, flags, "Reloads", 12*time.Millisecond, "60"))
				own := rec.samples.where(func(s sample) bool { return strings.HasPrefix(s.label("thread_name"), "Plugin") })
				expectAtLeast(t, own, 200, "samples")
				expectShare(t, own, 1, "free of other classes' names", func(s sample) bool {
					for _, frame := range s.framesIn("java") {
						if strings.Contains(frame.function, "$Plugin") && !strings.Contains(frame.function, s.label("thread_name")) {
							return false
						}
					}
					return true
				})
				expectAtLeast(t, own.where(matching(`.*\$Plugin.*`)), 1, "named samples")
			})
		}
	})
}

func TestRuntimeJavaUnknownVersion(t *testing.T) {
	program := start(t, workload(t, "java/unknown-jvm"), "600000")
	recorder := startRecord(t, "-p", fmt.Sprint(program.pid))
	program.waitForCPU(scaled(200 * time.Millisecond))
	own := recorder.stop().samples.through("main")
	expectAtLeast(t, own, 20, "samples")
	expectShare(t, own, 1, "native, with the reason", func(s sample) bool {
		return s.label("runtime_problem") == "unknown HotSpot version" && s.framesIn("java") == nil
	})
}

// recorderStacks reads what `jfr print` gives: each sample's methods, leaf first.
func recorderStacks(text string) (stacks [][]string) {
	frame := regexp.MustCompile(`(?m)^    (\S+)\(.*\) +line:`)
	for _, event := range strings.Split(text, "jdk.ExecutionSample {")[1:] {
		var stack []string
		for _, match := range frame.FindAllStringSubmatch(event, -1) {
			stack = append(stack, match[1])
		}
		stacks = append(stacks, stack)
	}
	return stacks
}

// Both profilers watch the same run of javac.
func TestRuntimeJavaAgreesWithFlightRecorder(t *testing.T) {
	if inGuest {
		t.Skip("javac takes minutes in a guest")
	}
	eachJava(t, func(t *testing.T, java installation) {
		dir := t.TempDir()
		var source strings.Builder
		source.WriteString("import java.util.*; import java.util.stream.*;\n")
		for i := 0; i < 200; i++ {
			fmt.Fprintf(&source, `class C%d { Map<String, List<Integer>> group(List<String> words) {
				return words.stream().filter(w -> w.length() > %[1]d).collect(Collectors.groupingBy(w -> w.trim(),
					Collectors.mapping(w -> w.hashCode() + %[1]d, Collectors.toList()))); } }
				`, i)
		}
		sourcePath, settings, recorded := filepath.Join(dir, "C.java"), filepath.Join(dir, "often.jfc"), filepath.Join(dir, "javac.jfr")
		check(t, os.WriteFile(sourcePath, []byte(source.String()), 0o600))
		check(t, os.WriteFile(settings, []byte(`<configuration version="2.0"><event name="jdk.ExecutionSample">
			<setting name="enabled">true</setting><setting name="period">1 ms</setting></event></configuration>`), 0o600))
		rec := recordCommand(t, nil, []string{java.program("javac"), "-J-XX:FlightRecorderOptions=stackdepth=512",
			"-J-XX:StartFlightRecording=settings=" + settings + ",filename=" + recorded, "-d", dir, sourcePath})

		const root = "com.sun.tools.javac.main.JavaCompiler.compile"
		compiling := rec.samples.through(root)
		// How much new code ran between the last drain and the JVM's exit is a matter of chance.
		readable := rec.samples.where(func(s sample) bool { return s.framesIn("java") != nil && s.truncation() != "file gone" })
		expectAtLeast(t, readable, compiling.count()*9/10, "from before the JVM's last moments")
		expectShare(t, readable, 0.99, "complete", complete)
		var ours [][]string
		// JFR samples a thread only while it runs Java code.
		for _, s := range compiling.where(func(s sample) bool { return languageOf(s.Location[0]) == "java" }) {
			var stack []string
			for _, frame := range s.framesIn("java") {
				stack = concat([]string{frame.function}, stack)
			}
			for i := int64(0); i < s.count; i++ {
				ours = append(ours, stack)
			}
		}
		theirs := recorderStacks(run(t, java.program("jfr"), "print", "--stack-depth", "512", "--events", "jdk.ExecutionSample", recorded))
		// javac's profile is flat, so compare the innermost of its own methods, and its classes.
		innermost := func(stacks [][]string, name func(string) string) shares {
			weights := shares{}
			for _, stack := range stacks {
				for i := 0; i < len(stack) && contains(stack, root); i++ {
					if strings.HasPrefix(stack[i], "com.sun.tools.javac.") && !strings.Contains(stack[i], "$$Lambda") {
						weights[name(stack[i])]++
						break
					}
				}
			}
			return weights
		}
		class := func(method string) string {
			return strings.SplitN(method[:strings.LastIndex(method, ".")], "$", 2)[0]
		}
		method := func(method string) string { return method }
		t.Logf("%d samples in wick, %d in JFR", len(ours), len(theirs))
		expectSameHottest(t, innermost(ours, class), innermost(theirs, class), 4, 0.1)
		// No one method has enough samples to compare, so take the hottest together.
		ourMethods, theirMethods := innermost(ours, method), innermost(theirs, method)
		var our, their float64
		for _, name := range theirMethods.hottest(30) {
			our += ourMethods[name] / ourMethods.total()
			their += theirMethods[name] / theirMethods.total()
		}
		t.Logf("JFR's hottest methods have %.1f%% there, and %.1f%% in wick", 100*their, 100*our)
		if our < their/3 {
			t.Error("they are not hot in wick")
		}
	})
}
