package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// inItsSpan says whether a sample has the labels of the function that it was taken in.
func inItsSpan(s sample) bool {
	if s.has("between_spans") {
		return s.label("trace_id")+s.label("span_id")+s.label("tenant")+s.label("trace endpoint") == ""
	}
	n := 0
	if s.has("serve_1") {
		n = 1
	}
	root := fmt.Sprintf("%016x", uint64(s.number("local root span id")))
	return s.label("trace_id") == fmt.Sprintf("ab%s%022d", root[2:10], n+1) &&
		s.label("span_id") == fmt.Sprintf("cd%014d", n+1) &&
		s.label("tenant") == fmt.Sprint("tenant-", n) &&
		s.label("trace endpoint") == fmt.Sprint("/", n) && s.label("service_name") == "checkout"
}

func inServices(all samples) samples {
	return all.where(func(s sample) bool {
		return s.has("serve_0") || s.has("serve_1") || s.has("between_spans")
	})
}

// afterMeeting leaves out what came before a process's first sample with a span.
func afterMeeting(all samples) samples {
	var first time.Time
	for _, s := range all {
		if s.label("span_id") != "" && (first.IsZero() || s.time().Before(first)) {
			first = s.time()
		}
	}
	return all.where(func(s sample) bool { return !first.IsZero() && !s.time().Before(first) })
}

func traceFile(t testing.TB, name string) string {
	return workload(t, filepath.Join("traces", name))
}

// traced is a command for the workload, which pauses early on so that wick can meet it.
func traced(argv ...string) []string {
	pause := scaled(200 * time.Millisecond).Milliseconds()
	return concat([]string{"env", fmt.Sprint("WORKLOAD_WARM_UP=", pause)}, argv)
}

func expectSpans(t *testing.T, all samples) {
	t.Helper()
	met := inServices(afterMeeting(all))
	expectAtLeast(t, met, inServices(all).count()/3+20, "after wick met the process")
	expectShare(t, met, 0.99, "in the right span", inItsSpan)
}

func TestTracesUnderEveryTLSModel(t *testing.T) {
	file := func(name string) string { return traceFile(t, name) }
	loaded := func(library string) []string { return []string{file("host"), file(library)} }
	linked := func(first, library string) []string {
		return concat([]string{"LD_PRELOAD=" + file(first)}, loaded(library))
	}
	musl := func(library string) []string { return []string{file("ld-musl"), file("host-musl"), file(library)} }
	for name, argv := range map[string][]string{
		"no linker flag":                       {file("plain")},
		"static":                               {file("static")},
		"forked":                               {"FORK=1", file("plain")},
		"local exec":                           {file("exported")},
		"initial exec":                         linked("initial-exec.so", "initial-exec.so"),
		"descriptor at start":                  linked("descriptor-large.so", "descriptor-large.so"),
		"descriptor in spare static TLS":       loaded("descriptor.so"),
		"descriptor in dynamic TLS":            loaded("descriptor-large.so"),
		"descriptor bound in its library":      loaded("descriptor-symbolic.so"),
		"general dynamic at start":             linked("general.so", "general.so"),
		"general dynamic":                      loaded("general.so"),
		"general dynamic bound in its library": loaded("general-symbolic.so"),
		"defined elsewhere":                    linked("variable.so", "general.so"),
		"musl descriptor":                      musl("descriptor-musl.so"),
		"musl general dynamic":                 musl("general-musl.so"),
	} {
		argv := traced(concat(argv, []string{"60"})...)
		t.Run(name, func(t *testing.T) {
			if os.Getenv("WICK_GUEST") == "" {
				t.Parallel()
			}
			expectSpans(t, record(t, concat([]string{"--traces", "--"}, argv)...).samples)
		})
	}
}

// Here every sample counts, from the program's first.
func expectSpansFromTheStart(t *testing.T, argv ...string) *recording {
	if os.Getenv("WICK_GUEST") != "" {
		t.Skip("an emulated wick takes too long to meet a process")
	}
	rec := record(t, concat([]string{"--traces", "--"}, argv, []string{"1500"})...)
	served := inServices(rec.samples)
	expectAtLeast(t, served, 2000, "in the workload")
	expectShare(t, served, 0.99, "in the right span", inItsSpan)
	t.Logf("%d of %d samples in the right span", served.where(inItsSpan).count(), served.count())
	return rec
}

func TestTracesFromTheHeader(t *testing.T) {
	rec := expectSpansFromTheStart(t, traceFile(t, "plain"))
	report := run(t, wickPath(), "report", "--group-by", "trace endpoint", rec.path)
	if !strings.Contains(report, "/0") || !strings.Contains(report, "/1") {
		t.Errorf("the report lacks an endpoint:\n%s", report)
	}
}

func TestTracesFromAnotherWriter(t *testing.T) {
	library := os.Getenv("WICK_TRACE_WRITER")
	if library == "" {
		t.Skip("set WICK_TRACE_WRITER to a library that implements tests/workloads/traces/writer.h")
	}
	expectSpansFromTheStart(t, traceFile(t, "host"), library)
}

func TestTracesCannotForgeLabels(t *testing.T) {
	rec := record(t, concat([]string{"--traces", "--label", "team=own", "--label", "service_name=given", "--"},
		traced("FORGE=1", traceFile(t, "plain"), "60"))...)
	expectShare(t, afterMeeting(rec.samples).through("serve_0"), 1, "with wick's labels intact", func(s sample) bool {
		for key, values := range s.Label {
			if contains(values, "forged") != strings.HasPrefix(key, "app_") {
				return false
			}
		}
		return s.label("app_pid") == "forged" && s.label("app_Container.ID") == "forged" &&
			s.number("pid") > 0 && s.label("team") == "own" && s.label("service_name") == "given" &&
			s.label("trace endpoint") == "/0"
	})
}

func TestTracesAreOffUnlessAskedFor(t *testing.T) {
	rec := record(t, concat([]string{"--"}, traced(traceFile(t, "plain"), "60"))...)
	expectShare(t, inServices(rec.samples), 1, "without a context", func(s sample) bool {
		return s.label("span_id") == "" && s.label("service_name") != "checkout"
	})
}

func TestTracesSayWhenTheVariableIsHidden(t *testing.T) {
	rec := record(t, concat([]string{"--traces", "--"}, traced(traceFile(t, "unexported"), "60"))...)
	expectShare(t, inServices(rec.samples), 0.5, "with the service and the reason", func(s sample) bool {
		return s.label("service_name") == "checkout" && strings.Contains(s.label("runtime_problem"), "not exported")
	})
}

func TestTracesOfAnOlderProcessUnderARule(t *testing.T) {
	p := start(t, traceFile(t, "exported"), "600000")
	p.waitForCPU(20 * time.Millisecond)
	a := startAgent(t, "--traces", "-p", fmt.Sprint(p.pid), "--include", "service_name=checkout")
	p.waitForCPU(scaled(300 * time.Millisecond))
	expectSpans(t, allSamples(a.stop()))
}

func TestTracesHeaderIsStrictCAndCxx(t *testing.T) {
	if os.Getenv("WICK_GUEST") != "" {
		t.Skip("guests have no sources")
	}
	for _, compiler := range [][]string{{"gcc", "-std=c99", "-xc"}, {"g++", "-std=c++11", "-xc++"}} {
		run(t, compiler[0], concat(compiler[1:], []string{"-Wall", "-Wextra", "-Wpedantic", "-Wconversion",
			"-Wshadow", "-Werror", "-I../..", "-I../../include", "-fsyntax-only", "../workloads/traces/writer.c"})...)
	}
}
