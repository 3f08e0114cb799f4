package e2e

import (
	"debug/elf"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sort"
	"strings"
	"testing"

	"github.com/google/pprof/profile"
)

type firefoxThread struct {
	Name, ProcessName, Pid string
	Tid                    int64
	StringArray            []string
	Samples                struct {
		WeightType     string
		Stack          []int
		Time, Weight   []float64
		ThreadCPUDelta []int64
	}
	Markers struct {
		Name      []int
		StartTime []float64
		Data      []struct {
			Hits  int
			Cause struct{ Stack int }
		}
	}
	StackTable struct {
		Prefix []*int
		Frame  []int
	}
	FrameTable struct{ Func, Category, Address, InlineDepth []int }
	FuncTable  struct {
		Name, Resource []int
		IsJS           []bool
	}
	ResourceTable struct{ Lib []int }
}

type firefoxProfile struct {
	Meta    struct{ Categories []struct{ Name string } }
	Libs    []struct{ Path, CodeID, BreakpadID string }
	Threads []firefoxThread
}

// stack panics on an index that is out of range, which the Firefox Profiler would let pass.
func (thread firefoxThread) stack(index int) string {
	name := thread.StringArray[thread.FuncTable.Name[thread.FrameTable.Func[thread.StackTable.Frame[index]]]]
	if prefix := thread.StackTable.Prefix[index]; prefix != nil {
		if *prefix >= index {
			panic("a stack comes before its prefix")
		}
		return thread.stack(*prefix) + ";" + name
	}
	return name
}

func (thread firefoxThread) frameOf(name string) int {
	for frame, function := range thread.FrameTable.Func {
		if thread.StringArray[thread.FuncTable.Name[function]] == name {
			return frame
		}
	}
	return -1
}

func convert[T any](t *testing.T, path, suffix string, args ...string) (decoded T, saved string) {
	saved = filepath.Join(t.TempDir(), "out"+suffix)
	run(t, wickPath(), concat([]string{"report", "-o", saved, path}, args)...)
	check(t, json.Unmarshal(must(os.ReadFile(saved)), &decoded))
	return decoded, saved
}

func wholeStack(s *profile.Sample) string {
	var names []string
	for _, location := range s.Location {
		for _, line := range location.Line {
			names = append([]string{line.Function.Name}, names...)
		}
	}
	return strings.Join(names, ";")
}

func TestViewerFormatsOfARecording(t *testing.T) {
	program := workload(t, "threads")
	recorder := startRecord(t, "--", program, "first", "second", "150")
	rec := recorder.finish()
	counts, nanoseconds := map[string]float64{}, map[string]float64{}
	for _, s := range rec.Sample {
		counts[fmt.Sprint(s.NumLabel["tid"][0], " ", wholeStack(s))] += float64(s.Value[0])
		nanoseconds[fmt.Sprint(s.NumLabel["tid"][0], " ", wholeStack(s))] += float64(s.Value[1])
	}

	firefox, saved := convert[firefoxProfile](t, recorder.path, ".firefox.json")
	got, cpuMicroseconds := map[string]float64{}, int64(0)
	for _, thread := range firefox.Threads {
		expectEqual(t, "in order", sort.Float64sAreSorted(thread.Samples.Time), true)
		for i, stack := range thread.Samples.Stack {
			got[fmt.Sprint(thread.Tid, " ", thread.stack(stack))] += thread.Samples.Weight[i]
			cpuMicroseconds += thread.Samples.ThreadCPUDelta[i]
		}
	}
	expectEqual(t, "Firefox's stacks", got, counts)
	if missing := rec.samples.cpuTime().Microseconds() - cpuMicroseconds; missing < 0 || missing > int64(len(firefox.Threads)) {
		t.Errorf("the CPU deltas lack %d µs", missing)
	}
	thread := firefox.Threads[0]
	expectEqual(t, "a named thread", thread.Name == "first" || thread.Name == "second", true)
	frame := thread.frameOf("named_work")
	expectEqual(t, "library", firefox.Libs[thread.ResourceTable.Lib[thread.FuncTable.Resource[thread.FrameTable.Func[frame]]]].Path, program)
	file := must(elf.Open(program))
	defer file.Close()
	for _, symbol := range must(file.Symbols()) {
		if offset := uint64(thread.FrameTable.Address[frame]) - symbol.Value; symbol.Name == "named_work" && offset >= symbol.Size {
			t.Errorf("%#x is outside %v", thread.FrameTable.Address[frame], symbol)
		}
	}

	speedscope, _ := convert[struct {
		Shared   struct{ Frames []struct{ Name string } }
		Profiles []struct {
			Name, Unit string
			Samples    [][]int
			Weights    []float64
		}
	}](t, recorder.path, ".speedscope.json")
	got = map[string]float64{}
	for _, thread := range speedscope.Profiles {
		expectEqual(t, "unit", thread.Unit, "nanoseconds")
		_, tid, _ := strings.Cut(strings.TrimSuffix(thread.Name, ")"), "tid ")
		for i, frames := range thread.Samples {
			var names []string
			for _, frame := range frames {
				names = append(names, speedscope.Shared.Frames[frame].Name)
			}
			got[tid+" "+strings.Join(names, ";")] += thread.Weights[i]
		}
	}
	expectEqual(t, "speedscope's stacks", got, nanoseconds)

	t.Run("Firefox Profiler", func(t *testing.T) {
		cli := loadInFirefoxProfiler(t, saved)
		for index, thread := range firefox.Threads {
			cli.expectTotals(index, rec.samples.where(func(s sample) bool { return s.number("tid") == thread.Tid }))
		}
	})
}

func TestViewerFirefoxDetails(t *testing.T) {
	w := newTestWindow(0, 10, "00112233445566778899aabbccddeeff00112233")
	w.addWith(1, "node", "main;outer>inlined;handler;sys_read", 1, 1e7)
	w.Mapping[0].Start, w.Mapping[0].Limit, w.Mapping[0].Offset = 0x401000, 0x500000, 0x1000
	w.Mapping = append(w.Mapping, &profile.Mapping{ID: 3, File: "[runtime:javascript]"})
	w.Location[0].Address, w.Location[2].Mapping = 0x401234, w.Mapping[2]
	w.Function[0].Filename, w.Comments = "main.go", append(w.Comments, "wick.version=0")
	w.addType("off_cpu", "nanoseconds")
	w.addType("events", "count")
	w.addWith(2, "node", "main;wait", 7, 2e6, 7e7, 0).Label["state"] = []string{"sleep"}
	w.addWith(3, "node", "main;sys_fsync", 0, 0, 0, 2).Label["probe"] = []string{"fsync"}
	path := w.save(t, t.TempDir())

	firefox, saved := convert[firefoxProfile](t, path, ".firefox.json")
	thread := firefox.Threads[0]
	expectEqual(t, "samples", fmt.Sprint(thread.Samples.Time, thread.Samples.Weight, thread.Samples.ThreadCPUDelta), "[1000 2000] [1 7] [10000 2000]")
	markers := thread.Markers
	expectEqual(t, "marker", fmt.Sprintln(thread.StringArray[markers.Name[0]], markers.StartTime, markers.Data[0].Hits,
		thread.stack(markers.Data[0].Cause.Stack)), "fsync [3000] 2 main;sys_fsync\n")
	for name, want := range map[string]string{"main": "Native false 0x1234 0", "inlined": "Native false -0x1 1",
		"handler": "JavaScript true -0x1 0", "sys_read": "Kernel false -0x1 0"} {
		frame, frames := thread.frameOf(name), thread.FrameTable
		expectEqual(t, name, fmt.Sprintf("%s %v %#x %d", firefox.Meta.Categories[frames.Category[frame]].Name,
			thread.FuncTable.IsJS[frames.Func[frame]], frames.Address[frame], frames.InlineDepth[frame]), want)
	}
	expectEqual(t, "breakpad id", firefox.Libs[0].BreakpadID, "33221100554477668899AABBCCDDEEFF0")
	offCPU, _ := convert[firefoxProfile](t, path, ".firefox.json", "--sample-type", "off_cpu")
	expectEqual(t, "off the CPU", fmt.Sprint(offCPU.Threads[0].Samples.WeightType, offCPU.Threads[0].Samples.Weight), "tracing-ms[70]")

	t.Run("Firefox Profiler", func(t *testing.T) {
		cli := loadInFirefoxProfiler(t, saved)
		cli.expectTotals(0, readProfile(t, path).samples[:2])
		expectText(t, cli.run("thread", "markers"), "fsync")
		expectText(t, cli.run("marker", "stack", "m-1"), "sys_fsync", "main")
	})
}

type profilerCLI struct {
	t                 *testing.T
	program, sessions string
}

func loadInFirefoxProfiler(t *testing.T, path string) profilerCLI {
	if os.Getenv("WICK_PROFILER_CLI") == "" {
		t.Skip("WICK_PROFILER_CLI does not name the Firefox Profiler's profiler-cli")
	}
	// A socket's path must be short.
	cli := profilerCLI{t, os.Getenv("WICK_PROFILER_CLI"), must(os.MkdirTemp("", "ff"))}
	t.Cleanup(func() { os.RemoveAll(cli.sessions) })
	t.Cleanup(func() { cli.run("stop", "--all") })
	// It gives its daemon half a second to start, and leaves a slower one running.
	if r := cli.start("load", path).wait(); strings.Contains(r.stdout+r.stderr, "most likely still starting") {
		waitFor(t, "profiler-cli's daemon", func() bool {
			logs := must(filepath.Glob(cli.sessions + "/*.log"))
			return len(logs) > 0 && cli.start("session", "use", strings.TrimSuffix(filepath.Base(logs[0]), ".log")).wait().status == 0
		})
		waitFor(t, "the profile to load", func() bool { return cli.start("profile", "info").wait().status == 0 })
	} else if r.status != 0 {
		t.Fatal(r)
	}
	return cli
}

func (cli profilerCLI) run(args ...string) string {
	cli.t.Helper()
	return cli.start(args...).succeed().stdout
}

func (cli profilerCLI) start(args ...string) *process {
	cmd := exec.Command(cli.program, args...)
	cmd.Env = append(os.Environ(), "PROFILER_CLI_NO_SYMBOLICATE=1", "PROFILER_CLI_SESSION_DIR="+cli.sessions)
	return startCommand(cli.t, cmd)
}

// expectTotals compares every function's own and inclusive samples.
func (cli profilerCLI) expectTotals(thread int, all samples) {
	cli.run("thread", "select", fmt.Sprint("t-", thread))
	var listing struct {
		Functions []struct {
			Name                      string
			SelfSamples, TotalSamples int64
		}
	}
	check(cli.t, json.Unmarshal([]byte(cli.run("thread", "functions", "--json", "--include-idle")), &listing))
	got, want := map[string][2]int64{}, map[string][2]int64{}
	var namesakes []string // in two libraries, as clock_gettime is, and perhaps in one stack
	for _, f := range listing.Functions {
		if _, isKnown := got[f.Name]; isKnown {
			namesakes = append(namesakes, f.Name)
		}
		got[f.Name] = [2]int64{got[f.Name][0] + f.SelfSamples, got[f.Name][1] + f.TotalSamples}
	}
	for _, s := range all {
		names := strings.Split(wholeStack(s.Sample), ";")
		for i, name := range names {
			sums := want[name]
			if i == len(names)-1 {
				sums[0] += s.Value[0]
			}
			if !contains(names[:i], name) {
				sums[1] += s.Value[0]
			}
			want[name] = sums
		}
	}
	for _, name := range namesakes {
		got[name], want[name] = [2]int64{got[name][0]}, [2]int64{want[name][0]}
	}
	expectEqual(cli.t, fmt.Sprint("thread ", thread), got, want)
}
