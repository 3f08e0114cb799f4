package e2e

import (
	"crypto/md5"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

const dataLiteral = "a literal that is read\n"

func literalHash(text string) uint64 {
	digest := md5.Sum([]byte(text + "\x00"))
	return binary.LittleEndian.Uint64(digest[:])
}

// recordAllFaults leaves out -F, so that every fault of the command is a sample.
func recordAllFaults(t *testing.T, args ...string) *recording {
	t.Helper()
	path := filepath.Join(t.TempDir(), "data.pb.gz")
	printed := start(t, wickPath(), concat([]string{
		"record", "--data", "--event", "page-faults", "--cache-dir", cacheDir, "-o", path,
	}, btfOption(), args)...).succeed()
	rec := readProfile(t, path)
	rec.result = printed
	return rec
}

func expectMatches(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text) {
			t.Errorf("nothing matches %q in:\n%s", pattern, text)
		}
	}
}

// expectData checks the labels of the samples of one object, and how many there are.
func expectData(t *testing.T, all samples, symbol, kind, source string, least int64) {
	t.Helper()
	own := all.labelled("data_symbol", symbol)
	if own.count() < least {
		var met []string
		for _, s := range all {
			met = append(met, s.label("data_symbol"))
		}
		t.Errorf("%d samples of %s, want %d; there are %v", own.count(), symbol, least, met)
	}
	for _, s := range own {
		if s.label("data_kind") != kind || !regexp.MustCompile(source+"$").MatchString(s.label("data_source")) {
			t.Errorf("%s has the labels %v, want a %s from %q", symbol, s.Label, kind, source)
		}
	}
}

func TestDataKinds(t *testing.T) {
	rec := recordAllFaults(t, "--", workload(t, "data"))
	expectMatches(t, rec.stderr, "data addresses come from every page fault")
	if rec.fact("data") != "every page fault" || rec.counter("lost")+rec.counter("samples.data_unplaced") != 0 {
		t.Errorf("the facts are %q", rec.Comments)
	}
	for _, s := range rec.samples {
		if s.label("data_kind") == "" || s.label("data_symbol") == "" {
			t.Errorf("a sample has only the labels %v", s.Label)
		}
	}
	globals := rec.samples.through("use_globals")
	expectData(t, globals, "hot_table", "global", "data.c:18", 1)
	expectData(t, globals, "hot_settings", "global", "data.c:24", 1)
	expectData(t, rec.samples.through("use_literal"),
		fmt.Sprintf("literal:0x%016x", literalHash(dataLiteral)), "literal", "", 1)

	touches := rec.samples.through("touch")
	for what, part := range map[string]samples{
		"heap":       touches.through("use_heap"),
		"stack":      touches.through("use_stack").through("main"),
		"stack of a": touches.through("use_stack").where(func(s sample) bool { return !s.has("main") }),
		"other":      touches.through("use_file"),
	} {
		kind := strings.Fields(what)[0]
		expectAtLeast(t, part, 1, "in the "+what)
		expectData(t, part, "["+kind+"]", kind, "", part.count())
	}

	expectMatches(t, run(t, wickPath(), "report", "--group-by", "data_symbol", "--format", "folded", rec.path),
		`(?m)^data_symbol=hot_table;.*;main;use_globals;touch \d+$`)
}

// Its mappings come from /proc, and wick chooses the event.
func TestDataOfARunningProcess(t *testing.T) {
	target := start(t, workload(t, "data"), "forever")
	target.waitForCPU(20 * time.Millisecond)
	r := startRecord(t, "--data", "-p", strconv.Itoa(target.pid))
	target.waitForCPU(scaled(300 * time.Millisecond))
	rec := r.stop()
	expectMatches(t, rec.fact("data"), "^(PEBS loads|IBS ops|sampled page faults)$")
	expectMatches(t, rec.stderr, "data addresses come from "+rec.fact("data"))
	if rec.fact("data") == "sampled page faults" {
		expectData(t, rec.samples, "hot_table", "global", "data.c:18", rec.samples.count())
	}
	expectAtLeast(t, rec.samples, 5, "of data")
}

func TestDataCostsNothingUnasked(t *testing.T) {
	rec := record(t, "--event", "page-faults", "--", workload(t, "faults"), "5000")
	expectAtLeast(t, rec.samples, 1, "of faults")
	if labelled := rec.samples.where(func(s sample) bool { return s.label("data_kind") != "" }); len(labelled) > 0 || rec.fact("data") != "" {
		t.Errorf("%d samples have data labels", len(labelled))
	}
	expectRefusal(t, nil, []string{"--data", "--event", "cycles", "-d", "1s"}, "--data", "page-faults")
	expectRefusal(t, nil, []string{"--data", "--off-cpu", "-d", "1s"}, "no other kind")
}

const dataLibrary = `#include "table.h"
ALIGNED char shapes::Table::cells[1 << 16];
extern "C" void fill() { shapes::Table::cells[8] = 1; }
`

// After dlclose, it puts memory of its own where the library's variable was.
const dataLoader = `#include <dlfcn.h>
#include <sys/mman.h>
__attribute__((noinline)) void reuse(volatile char *bytes) { *bytes = 1; }
int main(int argc, char **argv) {
	for (int i = 1; i < argc; i++) {
		void *library = dlopen(argv[i], RTLD_NOW);
		((void (*)(void))dlsym(library, "fill"))();
		char *cells = dlsym(library, "_ZN6shapes5Table5cellsE");
		dlclose(library);
		reuse(mmap(cells, 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));
	}
}
`

func newSources(t *testing.T, files map[string]string) project {
	p := project{t, must(filepath.EvalSymlinks(t.TempDir()))}
	for name, text := range files {
		check(t, os.WriteFile(p.path(name), []byte(text), 0o644))
	}
	return p
}

func TestDataInLibraries(t *testing.T) {
	hostTool(t, "g++")
	p := newSources(t, map[string]string{"table.cc": dataLibrary, "loader.c": dataLoader,
		"table.h": "#define ALIGNED alignas(1 << 16)\nnamespace shapes { struct Table { ALIGNED static char cells[]; }; }\n"})
	p.sh(`gcc -O2 loader.c -o loader
		lib() { name=$1; shift; "$@" -O2 -g -fPIC -shared -nostdlib -Wl,--build-id=uuid table.cc -o "$name.so"; }
		lib dwarf5 g++; lib dwarf4 g++ -gdwarf-4; lib lto g++ -flto; lib split g++ -gsplit-dwarf
		lib clang clang++ -fuse-ld=lld; lib prog g++; mv prog.so prog; path=$(id_path prog)
		detach prog.debug; place prog.debug "debug/$path"; mv prog detached.so`)
	libraries := must(filepath.Glob(p.path("*.so")))
	rec := recordAllFaults(t, concat([]string{"--debug-dir", p.path("debug"), "--", p.path("loader")}, libraries)...)
	expectData(t, rec.samples.through("fill"), "shapes::Table::cells", "global", "/table.(cc|h):2", 6)
	expectData(t, rec.samples.through("reuse"), "[heap]", "heap", "", 6)
}
