package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

const javascript = "javascript"

func eachNode(t *testing.T, test func(t *testing.T, node string)) {
	t.Helper()
	eachInstallation(t, "WICK_TEST_NODES", "/usr", "node", func(t *testing.T, in installation) {
		test(t, in.program("node"))
	})
}

func nodeScript(name string) string {
	return must(filepath.Abs(filepath.Join("..", "workloads", "node", name)))
}

// nodeChains are the stacks of chain.js. Optimised code has the builtin forEach inlined.
func nodeChains(t *testing.T, root string, depth int) (chains []string) {
	t.Helper()
	script := nodeScript("chain.js")
	for _, builtin := range [][]string{{`forEach \.:0`}, nil} {
		chains = append(chains, strings.Join(concat([]string{root, "...",
			at(t, script, "main", "// descends"),
			fmt.Sprintf("%s x%d", at(t, script, "descend", "// recurses"), depth-1),
			at(t, script, "descend", "// reaches the bottom"),
			at(t, script, "café.visit", "// visits"),
		}, builtin, []string{
			at(t, script, "round", "// starts a round"),
			at(t, script, "spin", "// spins"), "...",
		}), ";"))
	}
	return chains
}

// recordOnceReady samples a program that is older than wick, once it has printed "ready".
func recordOnceReady(t *testing.T, cpu time.Duration, options []string, argv ...string) *recording {
	t.Helper()
	return recordTarget(t, startReady(t, argv...), cpu, options...)
}

// startReady runs a program in a directory of its own, and removes any perf map that it leaves.
func startReady(t *testing.T, argv ...string) *process {
	t.Helper()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = t.TempDir()
	target := startCommand(t, cmd)
	t.Cleanup(func() { _ = os.Remove(perfMapOf(target)) })
	target.waitForOutput("ready")
	return target
}

func recordTarget(t *testing.T, target *process, cpu time.Duration, options ...string) *recording {
	t.Helper()
	defer target.kill()
	r := startRecord(t, concat(options, []string{"-p", strconv.Itoa(target.pid)})...)
	target.waitForCPU(scaled(cpu))
	return r.stop()
}

// recordChild samples the one child of a wrapper such as unshare.
func recordChild(t *testing.T, parent *process, cpu time.Duration) *recording {
	t.Helper()
	defer parent.kill()
	children := must(os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", parent.pid)))
	child := &process{t: t, cmd: parent.cmd, done: parent.done, pid: must(strconv.Atoi(strings.TrimSpace(string(children))))}
	r := startRecord(t, "-p", strconv.Itoa(child.pid))
	child.waitForCPU(scaled(cpu))
	return r.stop()
}

func onMainThread(s sample) bool {
	return s.number("tid") == s.number("pid")
}

// nodeWithoutMaglev gives the flag that turns it off, where it is on.
func nodeWithoutMaglev(t *testing.T, node string) []string {
	if strings.Contains(run(t, node, "--v8-options"), "default: --maglev\n") {
		return []string{"--no-maglev"}
	}
	return nil
}

func TestRuntimeNodeTiers(t *testing.T) {
	eachNode(t, func(t *testing.T, node string) {
		noMaglev := strings.Join(nodeWithoutMaglev(t, node), "")
		// The Maglev of V8 13 keeps neither lines nor inlined calls.
		isMaglevBlind := strings.HasPrefix(run(t, node, "-p", "process.versions.v8"), "13.")
		for _, tier := range []struct{ name, flags string }{
			{"default", ""},
			{"interpreted", "--no-opt --no-sparkplug " + noMaglev},
			{"baseline", "--no-opt --always-sparkplug " + noMaglev},
			{"maglev", "--no-opt"},
			{"not inlined", "--no-turbo-inlining " + noMaglev},
		} {
			tier := tier
			if tier.name == "maglev" && noMaglev == "" {
				continue
			}
			t.Run(tier.name, func(t *testing.T) {
				script := nodeScript("chain.js")
				argv := concat([]string{node}, strings.Fields(tier.flags), []string{script, "500"})
				all := recordOnceReady(t, 500*time.Millisecond, nil, argv...).samples.where(onMainThread)
				if isMaglevBlind && (tier.name == "default" || tier.name == "maglev") {
					expectSourceChain(t, all, 0.99, `_start;...;main .*;descend .*;...;café\.visit .*;...;round .*;...`)
					return
				}
				expectSourceChain(t, all, 0.99, nodeChains(t, "_start", 500)...)
				// Whether called or inlined, the leaf has a frame of its own.
				leaves := all.through("mixBits")
				expectAtLeast(t, leaves, all.count()/10, "in the leaf function")

				leaf := at(t, script, "mixBits", "// mixes")
				expectSourceChain(t, leaves, 0.9, "...;"+at(t, script, "spin", "// spins")+";"+leaf+";...")

			})
		}
	})
}

func TestRuntimeNodeWorkersInAContainer(t *testing.T) {
	eachNode(t, func(t *testing.T, node string) {
		target := startReady(t, concat([]string{hostTool(t, "unshare"), "--pid", "--mount-proc", "--kill-child", node},
			nodeWithoutMaglev(t, node), []string{nodeScript("chain.js"), "20", "3"})...)
		target.waitForOutput("ready\nready\nready\n")
		rec := recordChild(t, target, 900*time.Millisecond)
		all := rec.samples.through("main")
		threads := map[int64]bool{}
		for _, s := range all {
			threads[s.number("tid")] = true
		}
		if len(threads) != 3 || all.count() < rec.samples.count()*8/10 {
			t.Errorf("%d threads run main, in %d of %d samples\n%v", len(threads), all.count(), rec.samples.count(), rec.samples)
		}
		expectSourceChain(t, all, 0.99, nodeChains(t, `.*clone3?|.*thread_start|libc\.so\.6\+0x\w+`, 20)...)
	})
}

func TestRuntimeNodeShortProgram(t *testing.T) {
	eachNode(t, func(t *testing.T, node string) {
		for attempt := 0; attempt < 2; attempt++ {
			all := record(t, "-F", "199", "--", node, nodeScript("chain.js"), "5", "0", "0.3").samples.where(onMainThread)
			unnamed := func(s sample) bool { return strings.Contains(s.userStack(), "[anon]") }
			expectAtLeast(t, all.through("descend"), 5, "in descend")
			expectShare(t, all, 0.95, "have no unnamed code", func(s sample) bool { return !unnamed(s) })
		}
	})
}

func TestRuntimeNodeGlue(t *testing.T) {
	eachNode(t, func(t *testing.T, node string) {
		// JSON.stringify is C++, and calls back.
		const program = `function inner() { for (let i = 0, x = []; ; i++) x[i & 255] = new Array(200); }
			(function outer() { require('fs').writeSync(1, 'ready'); JSON.stringify({ toJSON: inner }); })()`
		const outer, inner = `outer \[eval\]:2`, `inner \[eval\]:1`
		all := recordOnceReady(t, 300*time.Millisecond, nil, node, "-e", program).samples.where(onMainThread)
		expectSourceChain(t, all, 0.99, "_start;...;"+outer+";"+inner+";...")
		collecting := all.where(func(s sample) bool { return strings.Contains(s.userStack(), "Heap::CollectGarbage") })
		expectAtLeast(t, collecting, 1, "in the collector")
		all = recordOnceReady(t, 200*time.Millisecond, []string{"--runtime-frames"}, node, "-e", program).samples.where(onMainThread)
		expectSourceChain(t, all, 0.99, "_start;...;"+outer+";...;.*Execution::Call;...;"+inner+";...")
	})
}

func TestRuntimeNodeMovingHeap(t *testing.T) {
	eachNode(t, func(t *testing.T, node string) {
		all := recordOnceReady(t, 1500*time.Millisecond, nil, node, "--expose-gc", "--stress-compaction", nodeScript("churn.js")).samples
		made := regexp.MustCompile(`^(alpha|beta)(\d+)$`)
		var named, withLine int64
		for _, s := range all {
			caller := ""
			for _, frame := range s.framesIn(javascript) {
				match := made.FindStringSubmatch(frame.function)
				if match == nil {
					continue
				}
				number := must(strconv.ParseInt(match[2], 10, 64))
				isSound := frame.file == "file"+match[2]+".js" && (caller == "" || caller == match[2])
				if match[1] == "beta" {
					isSound = isSound && contains([]int64{0, 2, number%7 + 3}, frame.line)
					named += s.count
					if frame.line == number%7+3 {
						withLine += s.count
					}
				} else {
					isSound = isSound && frame.line <= 1
					caller = match[2]
				}
				if !isSound {
					t.Errorf("wrong frame %v in %s", frame, sourceStack(s.sourceFrames()))
				}
			}
		}
		t.Logf("of %d samples, %d are in a short-lived function, %d with its loop's line", all.count(), named, withLine)
		if withLine < 20 {
			t.Errorf("too few are named\n%v", all)
		}
	})
}

// cpuProfileShares reads the self time of each function with a source from a .cpuprofile.
func cpuProfileShares(t *testing.T, path string) shares {
	var parsed struct {
		Nodes []struct {
			ID        int
			Children  []int
			CallFrame struct{ FunctionName, URL string }
		}
		Samples []int
	}
	check(t, json.Unmarshal(must(os.ReadFile(path)), &parsed))
	names := map[int]string{}
	for _, node := range parsed.Nodes { // callers come first
		if node.CallFrame.URL != "" {
			names[node.ID] = node.CallFrame.FunctionName
		}
		for _, child := range node.Children {
			names[child] = names[node.ID]
		}
	}
	weights := shares{}
	for _, id := range parsed.Samples {
		weights[names[id]]++
	}
	delete(weights, "")
	return weights
}

func TestRuntimeNodeAgreesWithCPUProf(t *testing.T) {
	if inGuest {
		t.Skip("under emulation, compiling and V8's own sampling take most of the time")
	}
	eachNode(t, func(t *testing.T, node string) {
		dir := t.TempDir()
		all := record(t, "--", node, "--expose-internals", "--no-deprecation", "--cpu-prof", "--cpu-prof-dir", dir,
			"--cpu-prof-name", "theirs", nodeScript("parse.js"), "3").samples.where(onMainThread)
		ours := shares{}
		for _, s := range all {
			frames := s.framesIn(javascript)
			// V8 gives these to no function, and what its own signal handler takes to none at all.
			if strings.Contains(s.userStack(), "Heap::CollectGarbage") || strings.Contains(s.userStack(), "ProfilerSignal") {
				continue
			}
			// V8 leaves out the calls that are inlined into the leaf.
			if leaf := s.userLeaf(); leaf != nil && languageOf(leaf) == javascript {
				frames = frames[:len(frames)-len(leaf.Line)+1]
			}
			for len(frames) > 0 && frames[len(frames)-1].file == "" {
				frames = frames[:len(frames)-1]
			}
			if len(frames) > 0 {
				ours[frames[len(frames)-1].function] += float64(s.count)
			}
		}
		delete(ours, "(anonymous)")
		expectSameHottest(t, ours, cpuProfileShares(t, filepath.Join(dir, "theirs")), 5, 0.05)
	})
}

// nodeWithout copies Node with the names of some exports spoilt, and returns how to run it.
func nodeWithout(t *testing.T, node, export string) []string {
	t.Helper()
	files := strings.Fields(run(t, node, "-p",
		`[process.execPath, ...process.report.getReport().sharedObjects.filter(f => f.includes("libnode"))].join(" ")`))
	original := files[len(files)-1]
	spoilt := writeProgram(t, filepath.Join(t.TempDir(), filepath.Base(original)),
		bytes.ReplaceAll(must(os.ReadFile(original)), []byte(export), []byte("x"+export[1:])))
	if len(files) == 1 {
		return []string{spoilt}
	}
	return []string{"env", "LD_PRELOAD=" + spoilt, "LD_LIBRARY_PATH=" + filepath.Dir(original), files[0]}
}

func TestRuntimeNodeUnknownBuilds(t *testing.T) {
	if inGuest {
		t.Skip("a copy of Node does not fit in a guest's memory")
	}
	eachNode(t, func(t *testing.T, node string) {
		for export, problem := range map[string]string{
			"v8dbg_": "", // as in Chromium
			"v8dbg_class_JSFunction__shared__SharedFunctionInfo": "unknown V8 layout",
		} {
			argv := append(nodeWithout(t, node, export), nodeScript("chain.js"), "5")
			all := recordOnceReady(t, 200*time.Millisecond, nil, argv...).samples.where(onMainThread)
			expectShare(t, all, 1, "have only native frames", func(s sample) bool { return s.framesIn(javascript) == nil })
			expectShare(t, all, 0.99, "give the reason", func(s sample) bool { return s.label("runtime_problem") == problem })
			expectShare(t, all, 0.9, "are complete", complete)
		}
	})
}
