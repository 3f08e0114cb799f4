package e2e

import (
	"fmt"
	"io/fs"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"
)

// Each round has short processes, a container's worth of namespaces and cgroup with a program that
// has never been seen, a library swapped for another, and a JIT and an interpreter making new code.
const churn = `work=$0 cgroup=$1 split=$2 plugins=$3 first=$4 other=$5 round=0
while :; do
	round=$((round + 1))
	for _ in 1 2 3 4 5 6 7 8; do /bin/true; done
	cp "$split" "$work/program$round"
	mkdir "$cgroup/docker-$(printf %064x $round).scope"
	sh -c 'echo $$ >"$0/cgroup.procs"; exec unshare -mpf "$1" 10' "$cgroup"/docker-* "$work/program$round" || exit
	rm "$work/program$round"
	until rmdir "$cgroup"/docker-* 2>/dev/null; do sleep 0.1; done
	"$plugins" "$first" "$other" 10 || exit
	/usr/bin/python3 -c "exec('def f$round(): return sum(i * i for i in range(300000))'); f$round()" || exit
	sleep 0.5
done`

const endlessJIT = `let n = 0;
setInterval(() => new Function("return function f" + n++ + "() { let s = 0; for (let i = 0; i < 2e6; i++) s += i % 7; return s }")()(), 100)`

func numbersAfter(path, key string) (sum float64) {
	text, _ := os.ReadFile(path)
	for _, match := range regexp.MustCompile(`(?m)^`+key+`:\s+(\d+)`).FindAllSubmatch(text, -1) {
		sum += must(strconv.ParseFloat(string(match[1]), 64))
	}
	return sum
}

func bytesBelow(dirs ...string) (sum float64) {
	for _, dir := range dirs {
		_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error { // files come and go
			if err != nil {
				return nil
			}
			if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
				sum += float64(info.Size())
			}
			return nil
		})
	}
	return sum
}

func footprint(pid int, dirs ...string) map[string]float64 {
	descriptors := must(filepath.Glob(fmt.Sprintf("/proc/%d/fdinfo/*", pid)))
	status := fmt.Sprintf("/proc/%d/status", pid)
	now := map[string]float64{"heap KiB": numbersAfter(status, "RssAnon"), "threads": numbersAfter(status, "Threads"),
		"descriptors": float64(len(descriptors)), "disk KiB": math.Round(bytesBelow(dirs...) / 1024)}
	for _, path := range descriptors {
		now["BPF KiB"] += numbersAfter(path, "memlock") / 1024
	}
	return now
}

// `make soak`. Whatever grows must have stopped by the second half: its last quarter's peak is
// compared with the third's.
func TestSoak(t *testing.T) {
	length, err := time.ParseDuration(os.Getenv("WICK_SOAK"))
	if err != nil {
		t.Skip("WICK_SOAK gives no duration")
	}
	began := time.Now()
	flapping := func(w http.ResponseWriter, _ upload, _ int) bool {
		w.WriteHeader([]int{200, 200, 503, 200, 429}[int(time.Since(began)/(11*time.Second))%5])
		return true
	}
	pprof, otlp := startReceiver(t, flapping), startReceiver(t, flapping)
	cache := t.TempDir()
	cgroup, _ := makeCgroup(t, "soak")
	t.Cleanup(func() {
		for _, left := range must(filepath.Glob(cgroup + "/docker-*")) {
			removeCgroup(t, left)
		}
	})
	shell, proceed := gatedShell(t, `read _; /usr/bin/node -e "$1" & script=$2; shift 2; exec sh -c "$script" "$@"`,
		endlessJIT, churn, t.TempDir(), cgroup, workload(t, "split"), workload(t, "plugins"),
		workload(t, "first-plugin.so"), workload(t, "other-plugin.so"))
	d := startDaemon(t, "", "-F", "199", "--interval", "1s", "--cache-dir", cache, "--cache-size", "2M", "--store-size", "2M",
		"--export", "pprof="+pprof.URL, "--export", "otlp="+otlp.URL, "-p", fmt.Sprint(shell.pid))
	proceed()

	var peaks [4]map[string]float64
	for quarter := range peaks {
		peaks[quarter] = map[string]float64{}
		for time.Since(began) < length*time.Duration(quarter+1)/4 {
			time.Sleep(time.Second)
			if d.exited() || shell.exited() {
				t.Fatalf("ended early\n%s%s", d.stderr.String(), shell.stderr.String())
			}
			for name, value := range footprint(d.pid, d.dir, cache) {
				if value > peaks[quarter][name] {
					peaks[quarter][name] = value
				}
			}
		}
		t.Logf("peaks of quarter %d: %v", quarter+1, peaks[quarter])
	}
	for name, slack := range map[string]float64{"heap KiB": 512, "BPF KiB": 0, "descriptors": 16, "threads": 2, "disk KiB": 128} {
		if before, after := peaks[2][name], peaks[3][name]; before == 0 || after > 1.05*before+slack {
			t.Errorf("%s went from %.0f to %.0f", name, before, after)
		}
	}
	metrics := d.metrics()
	t.Logf("%.0f samples in %.0f windows, %d uploads tried", metrics["wick_samples_total"], metrics["wick_windows_total"], pprof.requests()+otlp.requests())
	if lost := metrics["wick_lost_samples_total"] - metrics["wick_lost_samples_total/skipped_by_kernel"]; lost > 0 {
		t.Errorf("%.0f samples were lost", lost)
	}
	shell.kill()
	expectShare(t, allSamples(d.stop()), 0.99, "of the last windows are complete", complete)
}
