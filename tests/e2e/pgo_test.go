package e2e

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/google/pprof/profile"
)

// llvm22 is the path of one of LLVM 22's programs.
func llvm22(t *testing.T, name string) string {
	t.Helper()
	dir := os.Getenv("WICK_LLVM_BIN")
	if dir == "" {
		dir = "/usr/lib/llvm-22/bin"
	}
	path, err := exec.LookPath(filepath.Join(dir, name))
	if err != nil {
		t.Skipf("needs %s 22 or later: set WICK_LLVM_BIN to its directory", name)
	}
	return path
}

// in runs a program in the project's directory.
func (p project) in(program string, args ...string) *process {
	p.t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir = p.dir
	return startCommand(p.t, cmd)
}

func (p project) pgo(args ...string) *process {
	p.t.Helper()
	return p.in(wickPath(), concat([]string{"pgo", "--cache-dir", cacheDir}, args)...)
}

func (p project) read(name string) string {
	return string(must(os.ReadFile(p.path(name))))
}

// yamlValues lists the scalars of a data access profile, whoever laid it out.
func yamlValues(text string) (values []string) {
	for _, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		if !strings.HasPrefix(line, "#") && !strings.HasSuffix(line, "[]") {
			values = append(values, strings.FieldsFunc(line, func(r rune) bool {
				return strings.ContainsRune(` -'"[],`, r)
			})...)
		}
	}
	return values
}

func TestPGODataThroughLLVM(t *testing.T) {
	clang, profdata := llvm22(t, "clang"), llvm22(t, "llvm-profdata")
	if os.Getpagesize() != 4096 {
		t.Skip("the workload's variables are laid out for pages of 4 KiB")
	}
	p := newSources(t, nil)
	root := must(filepath.Abs("../.."))
	compile := []string{"-O2", "-g", "-D_GNU_SOURCE", "-I", root, root + "/tests/workloads/data.c"}
	p.in(clang, concat(compile, []string{"-pthread", "-Wl,--build-id", "-o", "data"})...).succeed()
	rec := recordAllFaults(t, "--", p.path("data"))
	expectMatches(t, p.pgo("--binary", "data", "--format", "llvm-data", rec.path).succeed().stderr,
		"llvm-profdata merge --memprof-version=4 data.yaml -o data.profdata")

	p.in(profdata, "merge", "--memprof-version=4", "data.yaml", "-o", "data.profdata").succeed()
	shown := p.in(profdata, "show", "--memory", "data.profdata").succeed().stdout
	if !reflect.DeepEqual(yamlValues(shown), yamlValues(p.read("data.yaml"))) {
		t.Errorf("llvm-profdata shows\n%s\nfor\n%s", shown, p.read("data.yaml"))
	}
	expectMatches(t, shown, `Symbol: +hot_table\s+AccessCount: +\d+\s+Locations:\s+- FileName: .*data.c'\s+Line: +18`,
		fmt.Sprintf(`Hash: +%d\s+AccessCount: +1\s+Locations:\s+- FileName: .*data.c'`, literalHash(dataLiteral)))

	// Each reads the other's payload, since they are the same bytes.
	p.pgo("--format", "llvm-data", "--merge", "data.yaml", "--payload").succeed()
	if !strings.Contains(p.read("data.profdata"), p.read("data.bin")) {
		t.Error("LLVM's indexed profile does not hold wick's payload")
	}
	check(t, os.WriteFile(p.path("shown.yaml"), []byte(shown), 0o644))
	for _, name := range []string{"data.profdata", "data.bin", "shown.yaml"} {
		if got := p.pgo("--format", "llvm-data", "--merge", name, "-o", "-").succeed().stdout; got != p.read("data.yaml") {
			t.Errorf("%s reads back as\n%s", name, got)
		}
	}
	p.sh("echo DataAccessProfiles: >empty.yaml")
	expectMatches(t, p.pgo("--format", "llvm-data", "--merge", "empty.yaml").wait().stderr, "nothing to write")
	p.in(profdata, "merge", "--memprof-version=3", "data.yaml", "-o", "old.profdata").succeed()
	expectMatches(t, p.pgo("--format", "llvm-data", "--merge", "old.profdata").wait().stderr, "--memprof-version=4")

	code := p.in(clang, concat(compile, []string{"-fmemory-profile-use=data.profdata",
		"-fpartition-static-data-sections", "-fdata-sections", "-S", "-o", "-"})...).succeed().stdout
	expectMatches(t, code, `\.bss\.hot\.hot_table,`, `\.data\.hot\.hot_settings,`, `\.bss\.unlikely\.cold_table,`)
}

// rewritten saves a copy of a recording with other facts, and with its counts multiplied.
func rewritten(t *testing.T, rec *recording, factor int64, facts ...string) string {
	changed := rec.Copy()
	for _, fact := range facts {
		key, _, _ := strings.Cut(fact, "=")
		kept := []string{"wick." + fact}
		for _, comment := range changed.Comments {
			if !strings.HasPrefix(comment, "wick."+key+"=") {
				kept = append(kept, comment)
			}
		}
		changed.Comments = kept
	}
	changed.Scale(float64(factor))
	var data bytes.Buffer
	check(t, changed.Write(&data))
	path := filepath.Join(t.TempDir(), "changed.pb.gz")
	check(t, os.WriteFile(path, data.Bytes(), 0o644))
	return path
}

// No machine here has PEBS or IBS, so their profiles are a recording of faults under another name.
func TestPGOColdNeedsEvidence(t *testing.T) {
	if os.Getpagesize() != 4096 {
		t.Skip("the workload's variables are laid out for pages of 4 KiB")
	}
	p, program := newSources(t, nil), workload(t, "data")
	rec := recordAllFaults(t, "--", program)
	filtered := p.path("filtered.pb.gz")
	run(t, wickPath(), "report", "--ignore", "use_globals", "-o", filtered, rec.path)
	unread := strconv.FormatUint(literalHash("bytes != MAP_FAILED"), 10)
	for _, c := range []struct {
		name          string
		args          []string
		cold, notCold []string
		reason        string
	}{
		{"every fault", []string{rec.path}, []string{"cold_table"},
			[]string{"hot_table", "touched_first", "never_faults", "hot_settings", unread}, ""},
		{"huge pages", []string{rewritten(t, rec, 1, "data_zero_reach=536870912")}, nil, []string{"cold_table"}, ""},
		{"some faults", []string{rewritten(t, rec, 1000, "data=sampled page faults")}, nil, nil, "every page fault"},
		{"losses", []string{rewritten(t, rec, 1, "lost.ring_full=1")}, nil, nil, "were lost"},
		{"locked", []string{recordAllFaults(t, "--", program, "locked").path}, nil, nil, "mlockall"},
		{"time range", []string{"--since", "1h", rec.path}, nil, nil, "time range"},
		{"filtered file", []string{filtered}, nil, nil, "filter"},
		{"few samples", []string{rewritten(t, rec, 1, "data=IBS ops")}, nil, nil, "30000 samples"},
		{"IBS", []string{rewritten(t, rec, 1000, "data=IBS ops")}, []string{"cold_table", unread}, []string{"hot_table"}, ""},
		{"IBS of one object", []string{"--where", "data_symbol=hot_table", rewritten(t, rec, 100000, "data=IBS ops")}, nil, nil, "filter"},
		{"PEBS", []string{rewritten(t, rec, 1000, "data=PEBS loads")}, []string{unread}, []string{"cold_table"}, ""},
	} {
		r := p.pgo(concat([]string{"--binary", program, "--format", "llvm-data", "-o", "-"}, c.args)...).succeed()
		_, rest, _ := strings.Cut(r.stdout, "KnownColdSymbols")
		cold := yamlValues(rest)
		for _, name := range concat(c.cold, c.notCold) {
			if contains(cold, name) != contains(c.cold, name) {
				t.Errorf("%s: wrong about %s; cold are %v", c.name, name, cold)
			}
		}
		if c.reason != "" {
			expectMatches(t, r.stderr, "nothing is called cold: .*"+c.reason, " and 0 cold")
		}
	}
}

const sampledC = `#include <stdlib.h>
#include <time.h>
static inline unsigned stir(unsigned x)
{
	for (int i = 0; i < 50; i++) x = x * 31 + (x >> 7);
	return x;
}
unsigned often(unsigned x)
{
	return stir(x) + 1;
}
unsigned never(unsigned x) { return x + 2; }
unsigned (*volatile steps[])(unsigned) = { often, never };
__attribute__((noinline)) unsigned drive(unsigned x)
{
	for (int i = 0; i < 10000; i++)
		x = steps[0](x);
	return x;
}
int main(int argc, char **argv)
{
	unsigned x = 1;
	while (clock() < CLOCKS_PER_SEC / 2)
		x = drive(x);
	return x == 12345 && argc > 1;
}
`

func TestPGOSamplesThroughLLVM(t *testing.T) {
	clang, profdata := llvm22(t, "clang"), llvm22(t, "llvm-profdata")
	p := newSources(t, map[string]string{"main.c": sampledC})
	compile := func(args ...string) string {
		return p.in(clang, concat([]string{"-O2", "-gline-tables-only", "-fdebug-info-for-profiling",
			"-fno-unroll-loops", "-Wl,--build-id", "main.c"}, args)...).succeed().stderr
	}
	remarks := []string{"-Rpass=pgo-icall-prom|sample-profile", "-Rpass-analysis=sample-profile"}
	if plain := compile(concat(remarks, []string{"-o", "prog"})...); plain != "" {
		t.Fatalf("without a profile clang says:\n%s", plain)
	}
	p.sh("cp prog stripped; strip stripped")
	rec := record(t, "--", p.path("stripped"))
	expectMatches(t, p.pgo("--binary", "prog", "--format", "llvm-sample", rec.path).succeed().stderr,
		"-fprofile-sample-use=sample.prof")
	text := p.read("sample.prof")
	expectMatches(t, text, `(?m)^often:\d+:\d+\n(?: .*\n)* 2: stir:\d+\n(?:  .*\n)*  2\.\d+: \d+$`,
		`(?m)^drive:\d+:\d+\n(?: .*\n)* 3: \d+ often:\d+$`)
	total := must(strconv.ParseInt(regexp.MustCompile(`(?m)^often:(\d+)`).FindStringSubmatch(text)[1], 10, 64))
	if all := rec.samples.count(); total < all/2 || total > all {
		t.Errorf("often has %d of %d samples", total, all)
	}

	p.in(profdata, "merge", "--sample", "sample.prof", "-o", "sample.bin").succeed()
	shown := p.in(profdata, "merge", "--sample", "--text", "sample.bin", "-o", "-").succeed().stdout
	if !sameLines(shown, text) {
		t.Errorf("llvm-profdata shows\n%s\nfor\n%s", shown, text)
	}
	expectMatches(t, compile(concat(remarks, []string{"-fprofile-sample-use=sample.prof", "-o", "next"})...),
		`main.c:17:\d+: remark: Promote indirect call to often`,
		`main.c:5:\d+: remark: Applied \d+ samples from profile \(offset: 2\.\d+\)`)

	// Files in a directory add up, and a range and the build id choose among them.
	p.sh("mkdir store; cp '" + rec.path + "' store/a.pb.gz; cp store/a.pb.gz store/b.pb.gz")
	expectMatches(t, p.pgo("-e", "prog", "-f", "llvm-sample", "-o", "-", "--since", "1h", "store").succeed().stdout,
		fmt.Sprintf(`(?m)^often:%d:`, 2*total))
	p.sh("mkdir newer; cp next newer/stripped")
	for _, c := range []struct{ args, message string }{
		{"-e prog -f llvm-sample --until 1h store", "no chosen sample is of prog"},
		{"-e newer/stripped -f llvm-sample store", "another build of it was recorded"},
		{"-e stripped -f llvm-sample store", "no line tables"},
		{"-e prog -f llvm-data store", "record with --data"},
		{"-e prog -f go store", "not a Go program"},
		{"-e main.c -f go store", "not a 64-bit ELF"},
		{"-e prog store", "choose a --format"},
	} {
		r := p.pgo(append(strings.Fields(c.args), "-o", "refused")...).wait()
		if _, err := os.Stat(p.path("refused")); r.status == 0 || err == nil || !strings.Contains(r.stderr, c.message) {
			t.Errorf("%s: status %d, the output gives %v, and the message is %s", c.args, r.status, err, r.stderr)
		}
	}
}

func sameLines(a, b string) bool {
	counts := map[string]int{}
	for _, line := range strings.Split(a, "\n") {
		counts[line]++
	}
	for _, line := range strings.Split(b, "\n") {
		if counts[line]--; counts[line] == 0 {
			delete(counts, line)
		}
	}
	return len(counts) == 0
}

// mix is too costly for Go to inline unless its call is hot.
var sampledGo = `package main

func mix(x uint32) uint32 {
` + strings.Repeat("\tx = x*31 + x>>7\n", 20) + `	return x
}

func step(x uint32) uint32 {
	return mix(x)
}

func main() {
	x := uint32(1)
	for i := 0; i < 10000000; i++ {
		x = step(x)
	}
	println(x)
}
`

func TestPGOGo(t *testing.T) {
	goTool := os.Getenv("WICK_GO")
	if goTool == "" {
		goTool = hostTool(t, "go")
	}
	var minor int
	if fmt.Sscanf(run(t, goTool, "env", "GOVERSION"), "go1.%d", &minor); minor < 22 {
		t.Skipf("Go 1.%d is too old: set WICK_GO to the go command of 1.22 or later", minor)
	}
	p := newSources(t, map[string]string{"main.go": sampledGo, "go.mod": "module sampled\n\ngo 1.22\n"})
	build := func(args ...string) string {
		return p.in(goTool, concat([]string{"build", "-buildvcs=false", "-gcflags=-m",
			"-ldflags=-B=gobuildid"}, args)...).succeed().stderr
	}
	const decision = "inlining call to mix"
	if plain := build("-pgo=off", "-o", "prog"); strings.Contains(plain, decision) {
		t.Fatalf("without a profile Go says:\n%s", plain)
	}
	rec := record(t, "--", p.path("prog"))
	expectMatches(t, p.pgo("--binary", "prog", "--format", "go", "-o", "cpu.pgo", rec.path).succeed().stderr,
		"go build -pgo=cpu.pgo")

	written := readProfile(t, p.path("cpu.pgo"))
	var edge []profile.Line
	for _, s := range written.samples {
		if len(s.kernel) > 0 || len(s.Label)+len(s.NumLabel) > 0 || s.truncation() != "" {
			t.Fatalf("%s %v is not for the compiler", s.stack(), s.Label)
		}
		if strings.HasSuffix(s.stack(), "main.main;main.step;main.mix") {
			edge = s.Location[1].Line
		}
	}
	if len(edge) != 2 || edge[0].Line-edge[0].Function.StartLine != 1 || edge[1].Line-edge[1].Function.StartLine != 3 {
		t.Fatalf("mix is called from %v in\n%s", edge, written.samples)
	}
	expectMatches(t, build("-pgo=cpu.pgo", "-o", "next"), `main.go:28:\d+: `+decision)
}
