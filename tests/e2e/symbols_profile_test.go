package e2e

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

var inSpin = matching(`.*;main;work;mix;spin`)

func expectLinesOfSpin(t *testing.T, rec *recording) {
	t.Helper()
	expectShare(t, rec.samples, 0.7, "reach the inlined function", inSpin)
	for _, s := range rec.samples.where(inSpin) {
		location := s.Location[len(s.kernel)]
		call := location.Line[2]
		if call.Line != 8 || call.Function.StartLine != 5 || filepath.Base(call.Function.Filename) != "main.c" ||
			!location.Mapping.HasLineNumbers || !location.Mapping.HasInlineFrames {
			t.Fatalf("line %d of %+v, in %+v", call.Line, call.Function, location.Mapping)
		}
	}
}

// recordStripped returns a directory with only a stripped program's profile, its debug file, and
// that of another build.
func recordStripped(t *testing.T) project {
	p := newProject(t)
	p.sh("mkdir right wrong; build gcc -Dwork=toil; detach wrong/prog.debug; build gcc; detach right/prog.debug")
	rec := record(t, "-d", "60s", "--", p.path("prog"), "300")
	expectShare(t, rec.samples, 0.7, "are named by address", matching(`.*;prog\+0x\w+;prog\+0x\w+`))
	p.sh("mkdir kept; mv right wrong kept; cp " + rec.path + " kept/profile.pb.gz")
	return project{t, p.path("kept")}
}

// expectNamedAfterwards is another user, with nothing but wick and what recordStripped left.
func expectNamedAfterwards(t *testing.T, p project) {
	const nobody = 65534
	dir := must(os.MkdirTemp("", "wick-afterwards"))
	t.Cleanup(func() { os.RemoveAll(dir) })
	p.sh(fmt.Sprintf("cp -r * %s %s; chown -R %d %[2]s", wickPath(), dir, nobody))
	report := func(debugDir string) result {
		cmd := exec.Command(dir+"/wick", "report", "--symbolize", "--debug-dir", debugDir,
			"-o", "named.pb.gz", "profile.pb.gz")
		cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir}
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		return startCommand(t, cmd).succeed()
	}
	printed := report("wrong")
	refused := readProfile(t, dir+"/named.pb.gz").samples
	if !strings.Contains(printed.stderr, "refused wrong/prog.debug") || refused.through("spin").count() > 0 {
		t.Errorf("the wrong debug file was not refused: %q\n%v", printed.stderr, refused)
	}
	report("right")
	expectLinesOfSpin(t, readProfile(t, dir+"/named.pb.gz"))

	lines := run(t, hostTool(t, "go"), "tool", "pprof", "-top", "-lines",
		p.path("right/prog.debug"), p.path("profile.pb.gz"))
	if !regexp.MustCompile(`\S+/mix.h:3`).MatchString(lines) {
		t.Errorf("go tool pprof found no lines:\n%s", lines)
	}
}

func TestSymbolsAfterwards(t *testing.T) {
	t.Parallel()
	expectNamedAfterwards(t, recordStripped(t))
}

// A guest's disks are thrown away, so its files leave by the console.
func TestGuestRecordsForTheHost(t *testing.T) {
	if !inGuest {
		t.Skip("runs only in a VM")
	}
	p := recordStripped(t)
	for _, name := range []string{"profile.pb.gz", "right/prog.debug", "wrong/prog.debug"} {
		fmt.Printf("vmtest: file %s %x\n", name, must(os.ReadFile(p.path(name))))
	}
}

func TestSymbolsOfAGuest(t *testing.T) {
	console := os.Getenv("WICK_GUEST_CONSOLE")
	if console == "" {
		t.Skip("make vmtest runs this on the console of each guest")
	}
	p := project{t, t.TempDir()}
	p.sh("mkdir right wrong")
	files := regexp.MustCompile(`(?m)^vmtest: file ((?:\w+/)?[\w.]+) (\w+)\r?$`)
	for _, file := range files.FindAllStringSubmatch(string(must(os.ReadFile(console))), -1) {
		check(t, os.WriteFile(p.path(file[1]), must(hex.DecodeString(file[2])), 0o644))
	}
	expectNamedAfterwards(t, p)
}

// recordInRoots runs /app in each of the project's directories, as its root.
func (p project) recordInRoots(roots ...string) *recording {
	const enter = `mount --bind $0 $0 && cd $0 && pivot_root . old && exec /app 300`
	return record(p.t, concat([]string{"--", "/bin/sh", "-c",
		`cd $1; shift; for root; do unshare -m sh -c "$0" $PWD/$root || exit; done`, enter, p.dir}, roots)...)
}

// Two roots share one file, as containers of an image do. One has a debug file with other names.
func TestSymbolsOfOneRootStayInIt(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.sh(`build gcc -static; detach d; objcopy --redefine-sym work=toil d; mkdir -p one/old two/old
		place d one/app.debug; mv prog one/app; ln one/app two/app`)
	for _, cache := range []string{"cold", "warm"} {
		expectShare(t, p.recordInRoots("one").samples.labelled("comm", "app"), 0.7,
			"have their root's names, "+cache, matching(`.*;toil;mix;spin`))
		expectShare(t, p.recordInRoots("two").samples.labelled("comm", "app"), 1,
			"have no other root's names, "+cache, func(s sample) bool { return !s.has("toil") })
	}
}

// The same, where only the job for lines needs a file from the root.
func TestSymbolsOfOneRootsSplitDWARF(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.sh(`build gcc -static -gsplit-dwarf; mkdir -p one/old two/old; mv *.dwo one; mv prog one/app; ln one/app two/app`)
	expectShare(t, p.recordInRoots("one").samples.labelled("comm", "app"), 0.7, "have inlined frames", inSpin)
	expectShare(t, p.recordInRoots("two").samples.labelled("comm", "app"), 1, "have no other root's frames",
		func(s sample) bool { return !s.has("mix") })
}

// Two roots hold different programs at one path, and each finds only its own debug file.
func TestSymbolsInsideRoots(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.sh(`build gcc -static; detach d; place d one/usr/lib/debug/$(id_path prog); place prog one/app
		build gcc -static -Dwork=toil; detach outside; place prog two/app; ln -s $PWD/outside two/app.debug
		mkdir two/.debug; ln -s ../../outside two/.debug/app.debug; mkdir one/old two/old`)
	rec := p.recordInRoots("one", "two")
	for root, good := range map[string]func(sample) bool{"one": inSpin, "two": matching(`.*;app\+0x\w+`)} {
		own := rec.samples.labelled("build_id", gnuBuildID(t, p.path(root+"/app")))
		expectShare(t, own, 0.7, "of root "+root+" have its names", good)
	}
}

// Without build ids, nothing in a mapping tells two programs of one path and size apart.
func TestSymbolsOfOnePathWithoutBuildIDs(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.sh(`mkdir -p one/old two/old copy/old
		build gcc -static; objcopy -R .note.gnu.build-id prog one/app; cp -p one/app copy/app
		build gcc -static -Dwork=toil; objcopy -R .note.gnu.build-id prog two/app`)
	expectShare(t, p.recordInRoots("one", "copy").samples.labelled("comm", "app"), 0.7, "of copies have names", inSpin)
	mixed := p.recordInRoots("one", "two").samples.labelled("comm", "app")
	if (mixed.through("work").count() == 0) != (mixed.through("toil").count() == 0) {
		t.Errorf("one program has the other's names\n%v", mixed)
	}
}

// A stripped copy has the same build id as the original, and on overlayfs, stat and the list of
// mappings may disagree about the device.
func TestSymbolsOfCopiesOnAnOverlay(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.sh("build gcc; mkdir top merged; strip prog -o top/stripped; place prog bottom/prog")
	rec := record(t, "--", "unshare", "-m", "sh", "-c", `cd $0 && mount -t overlay -o lowerdir=top:bottom \
		overlay merged && merged/stripped 200 && merged/prog 200`, p.dir)
	expectShare(t, rec.samples.labelled("comm", "stripped"), 0.7, "have no name", matching(`.*;stripped\+0x\w+`))
	rec.samples = rec.samples.labelled("comm", "prog")
	expectLinesOfSpin(t, rec)
}

// stopWorker stops a sandboxed worker of the agent, and returns its PID. Workers live for
// milliseconds, so `prod` keeps giving the agent new files.
func stopWorker(t *testing.T, a *agent, prod func()) int {
	sandboxed := regexp.MustCompile(`(?s)^Name:\twick-symbols\n.*State:\tT.*\nSeccomp:\t2`)
	for deadline := time.Now().Add(patience()); time.Now().Before(deadline); {
		prod()
		for round := time.Now(); time.Since(round) < 500*time.Millisecond; {
			// Each window has a thread of its own.
			lists := must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", a.pid)))
			if len(lists) == 0 {
				t.Skip("this kernel does not list a process's children")
			}
			for _, list := range lists {
				children, _ := os.ReadFile(list) // threads come and go
				pid, err := strconv.Atoi(string(bytes.TrimSpace(children)))
				if err != nil || syscall.Kill(pid, syscall.SIGSTOP) != nil {
					continue
				}
				time.Sleep(5 * time.Millisecond)
				if status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)); sandboxed.Match(status) {
					return pid
				}
				_ = syscall.Kill(pid, syscall.SIGCONT) // it may have gone
				time.Sleep(200 * time.Microsecond)
			}
		}
	}
	t.Fatal("no worker was caught")
	return 0
}

func isGone(pid int) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return err != nil || bytes.Contains(status, []byte("State:\tZ"))
}

func expectConfined(t *testing.T, pid int) {
	t.Helper()
	proc := fmt.Sprintf("/proc/%d/", pid)
	status := string(must(os.ReadFile(proc + "status")))
	const none = ":\t0000000000000000\n"
	for _, want := range []string{"CapEff" + none, "CapPrm" + none, "SigBlk" + none, "NoNewPrivs:\t1\n",
		fmt.Sprintf("NSsid:\t%d\n", pid)} {
		if !strings.Contains(status, want) {
			t.Errorf("the worker's status lacks %q", want)
		}
	}
	if regexp.MustCompile(`Max data size +unlimited`).Match(must(os.ReadFile(proc + "limits"))) {
		t.Error("the worker's memory has no limit")
	}
	for _, link := range must(filepath.Glob(proc + "fd/*")) {
		if target := must(os.Readlink(link)); must(os.Stat(link)).IsDir() ||
			filepath.Base(link) != "3" && !filepath.IsAbs(target) {
			t.Errorf("the worker holds %s", target)
		}
	}
}

func TestSymbolsWorkerCostsNoSamples(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.sh("build gcc")
	cgroup, _ := makeCgroup(t, "symbols")
	a := startAgent(t, "--cgroup", cgroup, "--interval", "1s", "--cache-dir", p.path("cache"))
	target := startInCgroup(t, cgroup, p.path("prog"), "3600000")
	prod := p.runCopies(cgroup)
	killed := stopWorker(t, a, prod)
	expectConfined(t, killed)
	check(t, syscall.Kill(killed, syscall.SIGKILL))
	stopWorker(t, a, prod)
	a.waitForWindows(len(a.files()) + 2)
	target.kill()
	windows := a.stop()

	own := allSamples(windows).ofProcess(target.pid)
	accounted := own.cpuTime()
	for _, window := range windows {
		// The kernel skips ticks for reasons of its own.
		skipped := window.counter("lost.skipped_by_kernel")
		accounted += time.Duration(skipped * window.Period)
		if window.counter("lost") != skipped {
			t.Errorf("samples were lost: %v", window.Comments)
		}
	}
	if used := target.cpuTime(); accounted < used*9/10 {
		t.Errorf("%v were sampled of %v", accounted, used)
	}
	if own.where(inSpin).count()+own.through("work").count() == 0 {
		t.Errorf("the names never came back\n%v", own)
	}
}

func TestSymbolsWorkerDiesWithTheAgent(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.sh("build gcc")
	cgroup, _ := makeCgroup(t, "symbols-orphan")
	a := startAgent(t, "--cgroup", cgroup, "--interval", "1s", "--cache-dir", p.path("cache"))
	worker := stopWorker(t, a, p.runCopies(cgroup))
	a.signal(syscall.SIGKILL)
	waitFor(t, "the worker's end", func() bool { return isGone(worker) })
}

// runCopies returns a function that runs a new copy of the program each time.
func (p project) runCopies(cgroup string) func() {
	copies := 0
	return func() {
		// One file would be over in less time than it takes to stop the worker.
		for last := copies + 8; copies < last; copies++ {
			program := copyFile(p.t, p.path("prog"), p.path(fmt.Sprint("copy", copies)))
			startInCgroup(p.t, cgroup, program, "4").succeed()
		}
	}
}

// After an upgrade another build lies at a running program's path. It is no debug file to refuse.
func TestSymbolsOfAnUpgradedProgram(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.sh("build gcc -Dwork=toil; mv prog newer; build gcc; strip -g prog")
	rec := record(t, "--", "sh", "-c", `cd $0; exec 3<prog; mv newer prog; exec /proc/self/fd/3 200`, p.dir)
	expectAtLeast(t, rec.samples.through("work"), 50, "in the old program")
	if strings.Contains(rec.stderr, "refused") {
		t.Error(rec.stderr)
	}
}

// cp keeps the inode, so the descriptor that wick holds shows the new program by the end.
func TestSymbolsOfAnOverwrittenProgram(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.sh("build gcc -Dwork=toil; mv prog newer; build gcc")
	rec := record(t, "--", "sh", "-c", `cd $0; ./prog 200; sleep 1.5; cp newer prog`, p.dir)
	expectShare(t, rec.samples.labelled("comm", "prog"), 1, "have no name from the new program",
		func(s sample) bool { return !s.has("toil") })
}
