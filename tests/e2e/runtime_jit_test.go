package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func perfMapOf(target *process) string {
	return fmt.Sprintf("/tmp/perf-%d.map", target.pid)
}

// jitLeaf is the innermost frame that a perf map or jitdump has named.
func jitLeaf(s sample) (leaf sourceFrame) {
	for _, leaf = range s.framesIn("jit") {
	}
	return leaf
}

// inGeneratedCode keeps the samples of the jit workload that are not in its own C.
func inGeneratedCode(all samples) samples {
	return all.where(func(s sample) bool {
		return jitLeaf(s).function != "" || strings.Contains(s.userStack(), "[anon]")
	})
}

// The code at one address is replaced every 10 ms, and its caller shows which it was.
func TestRuntimeJITNamesCodeAsItWas(t *testing.T) {
	for _, format := range []string{"map", "dump"} {
		format := format
		t.Run(format, func(t *testing.T) {
			target := startReady(t, hostTool(t, "unshare"), "--pid", "--mount", "--kill-child", "sh", "-c",
				`exec 3<"$0" && mount -t tmpfs tmpfs /tmp && cd /tmp && exec /proc/$(cut -d" " -f4 /proc/self/stat)/fd/3 "$1"`,
				workload(t, "jit"), format)
			all := inGeneratedCode(recordChild(t, target, 600*time.Millisecond).samples)
			expectShare(t, all, 0.95, "are named", func(s sample) bool { return jitLeaf(s).function != "" })
			expectShare(t, all, 0.99, "are complete", complete)
			expectShare(t, all, 1, "have no wrong name", func(s sample) bool {
				leaf := jitLeaf(s)
				parity, number, _ := strings.Cut(leaf.function, " ")
				if parity == "" || !s.has("run_even") && !s.has("run_odd") {
					return true
				}
				hasLine := leaf.file == "toy.src" && (leaf.line == 1 || leaf.line == 2+must(strconv.ParseInt(number, 10, 64)))
				return s.has("run_"+parity) && hasLine == (format == "dump")
			})
		})
	}
}

func TestRuntimeJITTrustsOnlyTheTargetsOwnMap(t *testing.T) {
	write := func(path string) error {
		return os.WriteFile(path, []byte("junk\r\n\r\n0x20000000  0X80\tplanted name\r\n20000000 80 unfinis"), 0o644)
	}
	cases := map[string]func(path string) error{
		"own":  write,
		"FIFO": func(path string) error { return syscall.Mkfifo(path, 0o644) },
		"symlink": func(path string) error {
			other := filepath.Join(t.TempDir(), "map")
			check(t, write(other))
			return os.Symlink(other, path)
		},
		"another user's": func(path string) error {
			check(t, write(path))
			return os.Chown(path, 65534, 65534)
		},
		"an earlier process's": func(path string) error {
			check(t, write(path))
			return os.Chtimes(path, time.Now(), time.Now().Add(-time.Hour))
		},
	}
	targets := map[string]*process{}
	var options []string
	for name, plant := range cases {
		target := startReady(t, workload(t, "jit"), "silent")
		target.signal(syscall.SIGSTOP)
		check(t, plant(perfMapOf(target)))
		targets[name] = target
		options = append(options, "-p", strconv.Itoa(target.pid))
	}
	r := startRecord(t, options...)
	for _, target := range targets {
		target.signal(syscall.SIGCONT)
		target.waitForCPU(scaled(50 * time.Millisecond))
		target.signal(syscall.SIGSTOP)
	}
	all := inGeneratedCode(r.stop().samples)
	for name, target := range targets {
		want := map[bool]string{true: "planted name"}[name == "own"]
		expectShare(t, all.ofProcess(target.pid), 1, fmt.Sprintf("with %s map are named %q", name, want),
			func(s sample) bool { return jitLeaf(s).function == want })
	}
}

func TestRuntimeJITFiveMillionLines(t *testing.T) {
	if inGuest {
		t.Skip("the map does not fit in a guest's memory")
	}
	t.Parallel() // it mostly waits
	target := startReady(t, workload(t, "jit"), "huge")
	r := startRecord(t, "-p", strconv.Itoa(target.pid))
	target.waitForCPU(100 * time.Millisecond)
	// The map is read from its end, at a bounded rate.
	for end := time.Now().Add(6000 * time.Millisecond); time.Now().Before(end); {
		target.signal(syscall.SIGSTOP)
		time.Sleep(100 * time.Millisecond)
		target.signal(syscall.SIGCONT)
		target.waitForCPU(10 * time.Millisecond)
	}
	target.waitForCPU(200 * time.Millisecond)
	status := string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", r.pid))))
	var anonymousKB int
	must(fmt.Sscan(status[strings.Index(status, "RssAnon:")+len("RssAnon:"):], &anonymousKB))
	t.Logf("wick has %d KiB of its own, and has used %v", anonymousKB, r.cpuTime())
	rec := r.stop()
	if anonymousKB > 16<<10 || rec.dropped() > 0 {
		t.Errorf("%d KiB, and %d samples lost", anonymousKB, rec.dropped())
	}
	all := inGeneratedCode(rec.samples)
	expectAtLeast(t, all.through("oldest"), 20, "named by the first line")
	expectAtLeast(t, all.through("newest"), 100, "named by the last line")
	expectShare(t, all, 1, "have no outdated name", func(s sample) bool { return !s.has("f") })
}

func TestRuntimeJITNode(t *testing.T) {
	eachNode(t, func(t *testing.T, node string) {
		t.Run("map", func(t *testing.T) {
			script := nodeScript("wasm.js")
			all := recordOnceReady(t, 300*time.Millisecond, nil, node, "--perf-basic-prof", script).samples.where(onMainThread)
			expectSourceChain(t, all, 0.97, "_start;...;"+at(t, script, "drive", "// calls WebAssembly")+";...;.*countDown.*;...")
		})
		t.Run("dump", func(t *testing.T) {
			if inGuest {
				t.Skip("a copy of Node does not fit in a guest's memory")
			}
			script := nodeScript("chain.js")
			argv := concat([]string{"env", "FILL_JITDUMP=1"}, nodeWithout(t, node, "v8dbg_"),
				[]string{"--perf-prof", "--no-opt", "--always-sparkplug"}, nodeWithoutMaglev(t, node), []string{script, "5"})
			all := recordOnceReady(t, 300*time.Millisecond, nil, argv...).samples.where(onMainThread)
			// V8's lines for baseline code are not exact, and leave some of it out.
			expectSourceChain(t, all, 0.97, "_start;...;.*descend.*;...;.*round.*;...")
			expectShare(t, all, 0.5, "have a line of spin", func(s sample) bool {
				for _, frame := range s.framesIn("jit") {
					if strings.Contains(frame.function, "spin") {
						return frame.line >= 12 && frame.line <= 16
					}
				}
				return false
			})
		})
	})
}

// Erlang's JIT writes either format. Its processes have stacks of their own, so only the leaf is sure.
func TestRuntimeJITErlang(t *testing.T) {
	for _, format := range []string{"map", "dump"} {
		format := format
		t.Run(format, func(t *testing.T) {
			target := startReady(t, hostTool(t, "erl"), "+JPperf", format, "+S", "1", "+sbwt", "none", "-noshell", "-eval",
				`L = lists:seq(1, 100000), io:format("ready~n"), (fun F() -> lists:sum(L), F() end)().`)
			t.Cleanup(func() { _ = os.Remove(fmt.Sprintf("/tmp/jit-%d.dump", target.pid)) })
			all := recordTarget(t, target, 300*time.Millisecond).samples
			expectShare(t, all, 0.8, "are in lists:sum", func(s sample) bool {
				leaf := jitLeaf(s)
				hasLine := strings.HasSuffix(leaf.file, "lists.erl") && leaf.line > 0
				return strings.Contains(leaf.function, "lists:sum/2") && hasLine == (format == "dump")
			})
		})
	}
}
