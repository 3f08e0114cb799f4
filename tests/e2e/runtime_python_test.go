package e2e

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

func eachPython(t *testing.T, test func(*testing.T, installation)) {
	t.Parallel()
	eachInstallation(t, "WICK_TEST_PYTHONS", "/usr", "python3", test)
}

// pythonChains writes the frames of chains.py.
type pythonChains struct {
	t      testing.TB
	script string
}

func newPythonChains(t testing.TB) pythonChains {
	return pythonChains{t, workload(t, "python/chains.py")}
}

// at is a function's frame. From 3.11 its name begins with its class or enclosing function.
func (c pythonChains) at(function, comment string) string {
	return `(?:[\w.<>]+\.)?` + at(c.t, c.script, function, "# "+comment) + ";"
}

// main is a chain from anywhere native through the module to a mode's function.
func (c pythonChains) main(mode, comment string) string {
	return "...;" + c.at("<module>", "runs the mode") + c.at(mode, comment)
}

func (c pythonChains) thread(function, comment string) string {
	const library = `(?:Thread\.)?%s threading.py:[1-9]\d*;`
	return "...;" + fmt.Sprintf(library+library+library, "_bootstrap", "_bootstrap_inner", "run") +
		c.at("work", "works") + c.at(function, comment)
}

func (c pythonChains) spin() string {
	return c.at("spin", "spins") + "..."
}

func repeated(frame string, count int) string {
	return fmt.Sprintf("%s x%d;", strings.TrimSuffix(frame, ";"), count)
}

func (c pythonChains) descent(depth int) string {
	return c.main("deep", "starts the descent") + repeated(c.at("descend", "descends"), depth) +
		c.at("descend", "at the bottom") + c.spin()
}

func (c pythonChains) throughC(depth int) string {
	return c.main("through_c", "starts to recurse") +
		strings.Repeat(c.at("recurse", "calls the extension")+"call_from_extension;", depth) +
		c.at("recurse", "has recursed") + c.spin()
}

// command runs one mode for each of `modes`, which are "MODE MS [NUMBER]", after a process that
// lets wick meet the interpreter.
func (c pythonChains) command(python string, modes ...string) []string {
	script := "set -e"
	for _, mode := range concat([]string{"deep 100 0"}, modes) {
		script += fmt.Sprintf("; %s %s %s", python, c.script, mode)
	}
	return []string{"--", "/bin/sh", "-c", script}
}

// expectPython wants the chain in 99% of a thread's samples. Its "..." allows only native frames.
func expectPython(t *testing.T, rec *recording, thread, chain string) samples {
	t.Helper()
	all := rec.samples.labelled("thread_name", thread)
	t.Run(thread, func(t *testing.T) {
		expectAtLeast(t, all, 50, "of the thread")
		expectSourceChain(t, all, 0.99, strings.ReplaceAll(chain, "...", anyNative))
	})
	return all
}

func TestRuntimePythonChains(t *testing.T) {
	eachPython(t, func(t *testing.T, in installation) {
		c, ms := newPythonChains(t), byPlace(300, 200)
		var modes []string
		for _, mode := range []string{"deep %d 5", "threads %d 160", "without_gil %d", "resumed %d",
			"forked %d 4", "names %d", "brief_calls %d", "long_function %d 3000", "generated %d 100",
			"subinterpreter %d"} {
			modes = append(modes, fmt.Sprintf(mode, ms))
		}
		rec := record(t, c.command(in.program("python3"), modes...)...)

		expectShare(t, expectPython(t, rec, "depth 5", c.descent(5)), 0.99, "reach the root", rooted)
		expectPython(t, rec, "even", c.thread("even", "in an even thread")+c.spin())
		expectPython(t, rec, "odd", c.thread("odd", "in an odd thread")+c.spin())
		expectPython(t, rec, "holder", c.thread("holder", "holds the GIL")+c.spin())
		expectPython(t, rec, "releaser", c.thread("releaser", "releases the GIL")+"...;spin_in_c;...")
		expectPython(t, rec, "generator", c.main("resumed", "consumes")+c.at("delegate", "delegates")+
			c.at("produce", "produces")+c.spin())
		expectPython(t, rec, "coroutine", c.main("resumed", "drives")+c.at("drive", "sends")+
			c.at("serve", "awaits")+c.at("compute", "computes")+c.spin())
		expectPython(t, rec, "forked", c.thread("parent", "has forked")+c.spin())
		expectPython(t, rec, "names", c.main("names", "makes an object")+c.at("__init__", "constructs")+
			c.at("größe", "is Latin-1")+c.at("計算", "is wide")+c.spin())
		expectPython(t, rec, "long_function", c.main("long_function", "is long")+"long long🐍.py:3002;"+c.spin())
		// A module of C lies between the interpreters, unless it is built in.
		expectPython(t, rec, "depth 2", c.main("subinterpreter", "enters another interpreter")+
			"...;<module> <(?:string|script)>:2;"+strings.TrimPrefix(c.descent(2), "...;"))

		t.Run("brief_calls", func(t *testing.T) {
			caller := c.main("brief_calls", "steps")
			expectSourceChain(t, rec.samples.labelled("thread_name", "brief_calls"), 0.99,
				caller+c.at("step", "is brief")+anyNative, caller+anyNative)
		})
		t.Run("generated", func(t *testing.T) {
			made := rec.samples.where(func(s sample) bool { return strings.HasPrefix(s.label("thread_name"), "made_") })
			expectShare(t, made, 0.99, "name the function that ran", func(s sample) bool {
				name, frames := s.label("thread_name"), s.framesIn("python")
				line := 2 + must(strconv.ParseInt(name[len("made_"):], 10, 64))%3
				return len(frames) == 4 && frames[2] == sourceFrame{"python", name, name + ".py", line}
			})
		})
	})
}

func TestRuntimePythonDeep(t *testing.T) {
	eachPython(t, func(t *testing.T, in installation) {
		c, ms := newPythonChains(t), byPlace(500, 300)
		var modes []string
		for _, mode := range []string{"deep %d 500", "through_c %d 200", "through_ffi %d 200",
			"builtins %d 200", "deep %d 2000"} {
			modes = append(modes, fmt.Sprintf(mode, ms))
		}
		// Under emulation, hashing 500 functions takes longer than a tick.
		modes = append(modes, fmt.Sprintf("distinct %d 500", byPlace(500, 2000)))
		rec := record(t, concat([]string{"-F", "297"}, c.command(in.program("python3"), modes...))...)

		deep := expectPython(t, rec, "depth 500", c.descent(500))
		nested := expectPython(t, rec, "builtins", c.main("builtins", "starts to nest")+
			repeated(c.at("nest", "maps"), 200)+c.at("nest", "has nested")+c.spin())
		mixed := expectPython(t, rec, "through_c", c.throughC(200))
		levels := ""
		for n := 0; n < 500; n++ {
			levels += fmt.Sprintf("level_%d levels.py:%d;", n, 2*n+2)
		}
		expectPython(t, rec, "distinct", c.main("distinct", "is distinct")+levels+c.spin())
		// Until BPF has their rules, stacks this large may lose native frames at the root.
		for _, all := range []samples{deep, nested, mixed} {
			t.Logf("%d of %d stacks reach the root", all.where(rooted).count(), all.count())
			expectShare(t, all, 0.5, "reach the root", rooted)
			expectShare(t, all, 1, "reach the root or say why not", func(s sample) bool { return rooted(s) || !complete(s) })
		}

		// With ctypes and libffi at each level, the native frames outnumber the limit.
		whole := regexp.MustCompile("^" + c.at("<module>", "runs the mode") + c.at("through_ffi", "starts to bounce") +
			repeated(c.at("bounce", "calls C"), 200) + c.at("bounce", "has bounced") + c.at("spin", "spins") + "$")
		expectShare(t, rec.samples.labelled("thread_name", "through_ffi"), 0.99, "are cut, with all Python frames",
			func(s sample) bool { return !complete(s) && whole.MatchString(sourceStack(s.framesIn("python"))) })
		t.Run("past the limit", func(t *testing.T) {
			expectSourceChain(t, rec.samples.labelled("thread_name", "depth 2000"), 0.99,
				`\[truncated: too deep\];`+strings.TrimSuffix(c.at("descend", "descends"), ";")+` x10\d\d;`+
					c.at("descend", "at the bottom")+c.spin())
		})
	})
}

// sharedPython is a command that runs the installation's libpython, if it has one.
func sharedPython(t testing.TB, in installation) string {
	t.Helper()
	for _, pattern := range []string{"lib/libpython3.*.so.1.0", "lib/*-linux-gnu/libpython3.*[0-9].so.1.0"} {
		if found := must(filepath.Glob(filepath.Join(in.prefix, pattern))); found != nil {
			return fmt.Sprintf("PYTHONHOME=%s %s %s", in.prefix, workload(t, "python/embedder"), found[0])
		}
	}
	t.Skipf("%s has no shared library", in.prefix)
	return ""
}

func eachBuild(t *testing.T, in installation, test func(t *testing.T, python string)) {
	t.Run("program", func(t *testing.T) { test(t, in.program("python3")) })
	t.Run("library", func(t *testing.T) { test(t, sharedPython(t, in)) })
}

func TestRuntimePythonInterleavesWithC(t *testing.T) {
	eachPython(t, func(t *testing.T, in installation) {
		eachBuild(t, in, func(t *testing.T, python string) {
			c := newPythonChains(t)
			rec := record(t, c.command(python, fmt.Sprintf("through_c %d 3", byPlace(300, 200)))...)
			expectShare(t, expectPython(t, rec, "through_c", c.throughC(3)), 0.99, "reach the root", rooted)
		})
	})
}

func TestRuntimePythonKeepsGlueOnRequest(t *testing.T) {
	eachPython(t, func(t *testing.T, in installation) {
		c := newPythonChains(t)
		rec := record(t, concat([]string{"--runtime-frames"}, c.command(in.program("python3"), "builtins 200 1"))...)
		const loop = "_PyEval_EvalFrameDefault(?:.cold)?;...;"
		expectPython(t, rec, "builtins", "...;"+c.at("<module>", "runs the mode")+"...;"+
			c.at("builtins", "starts to nest")+"...;"+c.at("nest", "maps")+loop+
			c.at("nest", "has nested")+"...;"+c.at("spin", "spins")+loop[:len(loop)-1])
	})
}

func TestRuntimePythonShortScripts(t *testing.T) {
	eachPython(t, func(t *testing.T, in installation) {
		eachBuild(t, in, func(t *testing.T, python string) {
			c := newPythonChains(t)
			// At the agent's own rate nothing fills the ring, so most are gone by the drain.
			modes := strings.Split(strings.Repeat(",deep 200 5", 4)[1:], ",")
			rec := record(t, concat([]string{"-F", "99"}, c.command(python, modes...))...)
			expectPython(t, rec, "depth 5", c.descent(5))
		})
	})
}

func TestRuntimePythonFirstProcess(t *testing.T) {
	if inGuest {
		t.Skip("an emulated process is no longer young when its library has loaded")
	}
	eachPython(t, func(t *testing.T, in installation) {
		eachBuild(t, in, func(t *testing.T, python string) {
			c := newPythonChains(t)
			rec := record(t, concat([]string{"-F", "199", "--", "env"}, strings.Fields(python),
				[]string{c.script, "deep", "300", "5"})...)
			expectSourceChain(t, rec.samples.labelled("thread_name", "depth 5"), 0.7, c.descent(5))
		})
	})
}

func TestRuntimePythonOlderThanWickInNamespaces(t *testing.T) {
	eachPython(t, func(t *testing.T, in installation) {
		c := newPythonChains(t)
		target := start(t, hostTool(t, "unshare"), "--mount", "--pid", "--fork", "--kill-child", "--mount-proc",
			in.program("python3"), c.script, "deep", "600000", "5")
		var pid int
		waitFor(t, "the script to spin", func() bool {
			children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", target.pid))
			pid, _ = strconv.Atoi(strings.TrimSpace(string(children)))
			name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
			return string(name) == "depth 5\n"
		})
		recorder := startRecord(t, "-F", "199", "-p", fmt.Sprint(pid))
		script := process{t: t, cmd: target.cmd, pid: pid, done: target.done}
		script.waitForCPU(150 * period)
		began := time.Now()
		script.waitForCPU(400 * period)
		rec := recorder.stop()
		rec.samples = rec.samples.where(func(s sample) bool { return s.time().After(began) })
		expectPython(t, rec, "depth 5", c.descent(5))
	})
}

// copyInterpreter copies the file that holds the interpreter to a name that tells nothing, with
// one byte of an exported object changed. It returns the command that runs it.
func copyInterpreter(t *testing.T, in installation, symbol string, offset uint64, value byte) string {
	t.Helper()
	path := in.program("python3")
	file := must(elf.Open(path))
	defer file.Close()
	data := must(os.ReadFile(path))
	for _, export := range must(file.DynamicSymbols()) {
		if export.Name == symbol && export.Section != elf.SHN_UNDEF {
			section := file.Sections[export.Section]
			data[section.Offset+export.Value-section.Addr+offset] = value
			return fmt.Sprintf("PYTHONHOME=%s LD_LIBRARY_PATH=%[1]s/lib %s", in.prefix,
				writeProgram(t, filepath.Join(t.TempDir(), "server"), data))
		}
	}
	t.Skipf("%s does not define %s", path, symbol)
	return ""
}

func TestRuntimePythonIsToldByItsContents(t *testing.T) {
	eachPython(t, func(t *testing.T, in installation) {
		t.Run("renamed", func(t *testing.T) {
			c := newPythonChains(t)
			rec := record(t, c.command(copyInterpreter(t, in, "Py_Version", 3, 3), "deep 100 5")...)
			expectPython(t, rec, "depth 5", c.descent(5))
		})
		for _, c := range []struct {
			name, symbol string
			offset       uint64
			value        byte
			problem      string
		}{
			{"future", "Py_Version", 2, 99, `CPython 3\.99 is newer than this wick`},
			{"beta", "Py_Version", 0, 0xb1, `CPython 3\.\d+ is an alpha or beta release`},
			{"other layout", "Py_Version", 2, 9, `CPython 3\.9 was built with a layout that wick does not know`},
		} {
			c := c
			t.Run(c.name, func(t *testing.T) {
				python := copyInterpreter(t, in, c.symbol, c.offset, c.value)
				all := record(t, newPythonChains(t).command(python)...).samples.labelled("thread_name", "depth 0")
				problem := regexp.MustCompile("^" + c.problem + "$")
				expectShare(t, all, 1, "have native frames and the reason", func(s sample) bool {
					return s.framesIn("python") == nil && rooted(s) && problem.MatchString(s.label("runtime_problem"))
				})
			})
		}
	})
}

func TestRuntimePythonGreenlet(t *testing.T) {
	eachPython(t, func(t *testing.T, in installation) {
		c, python := newPythonChains(t), in.program("python3")
		if start(t, python, "-c", "import greenlet").wait().status != 0 {
			t.Skipf("%s has no greenlet module", python)
		}
		rec := record(t, c.command(python, "in_greenlet 200")...)
		expectPython(t, rec, "in_greenlet", "...;_PyEval_EvalFrameDefault;...;.*greenlet.*;...;"+
			c.at("green", "is green")+c.spin())
	})
}

// Both profilers watch the same run of the standard library's pydoc, difflib and ast.
func TestRuntimePythonAgreesWithPySpy(t *testing.T) {
	pySpy := os.Getenv("WICK_PY_SPY")
	if pySpy == "" {
		t.Skip("set WICK_PY_SPY to the py-spy program")
	}
	eachPython(t, func(t *testing.T, in installation) {
		const script = `
import ast, difflib, inspect, pydoc, time
source = inspect.getsource(difflib)
print("ready", flush=True)
while True:
    pydoc.render_doc(difflib)
    list(difflib.ndiff(source.splitlines()[:300], source.upper().splitlines()[:300:3]))
    ast.dump(ast.parse(source))`
		target := start(t, in.program("python3"), "-c", script)
		target.waitForOutput("ready")
		folded := filepath.Join(t.TempDir(), "folded")
		recorder := startRecord(t, "-p", fmt.Sprint(target.pid))
		spy := start(t, pySpy, "record", "--nonblocking", "-p", fmt.Sprint(target.pid),
			"-d", "8", "-r", "200", "-f", "raw", "-o", folded).wait()
		if strings.Contains(spy.stderr, "Unsupported version") {
			t.Skip(spy.stderr)
		}
		ours, theirs := shares{}, shares{}
		unqualified := func(name string) string { return name[strings.LastIndex(name, ".")+1:] }
		for name, weight := range leafShares(recorder.stop().samples, "python") {
			ours[unqualified(name)] += weight
		}
		text, err := os.ReadFile(folded)
		if err != nil {
			t.Fatalf("%v\n%s", err, spy.stderr)
		}
		for _, leaf := range regexp.MustCompile(`(?m)([^; \n]+) \([^;\n]*\) (\d+)$`).FindAllStringSubmatch(string(text), -1) {
			theirs[unqualified(leaf[1])] += must(strconv.ParseFloat(leaf[2], 64))
		}
		expectSameHottest(t, ours, theirs, 5, 0.05)
	})
}
