package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/pprof/profile"
)

// served is a running `wick serve`.
type served struct {
	*daemon
	link, token, cache string
}

func startServe(t *testing.T, dir string, args ...string) *served {
	t.Helper()
	cache := t.TempDir()
	s := awaitServe(t, exec.Command(wickPath(), concat([]string{"serve", "--listen", "0", "--cache-dir", cache, dir}, args)...))
	s.dir, s.cache = dir, cache
	return s
}

func awaitServe(t *testing.T, cmd *exec.Cmd) *served {
	t.Helper()
	s := &served{daemon: &daemon{agent: &agent{process: startCommand(t, cmd)}}}
	s.waitForOutput("#token=")
	s.link = strings.TrimSpace(s.stdout.String())
	s.url, s.token, _ = strings.Cut(s.link, "/#token=")
	return s
}

func ask[T any](d *daemon, token, path string) (answer T) {
	d.t.Helper()
	status, body := d.get("/api/"+path, token)
	if status != http.StatusOK {
		d.t.Fatalf("%s: status %d: %s", path, status, body)
	}
	check(d.t, json.Unmarshal([]byte(body), &answer))
	return answer
}

type timelineJSON struct {
	Exact   int `json:"is_exact"`
	Unread  int `json:"unread_files"`
	Damaged int `json:"damaged_files"`
	Ignored []string
	Bucket  float64 `json:"bucket_ms"`
	Series  []struct {
		Name   string
		Values []float64
	}
}

// seconds is the sum of each series.
func (timeline timelineJSON) seconds() map[string]float64 {
	sums := map[string]float64{}
	for _, series := range timeline.Series {
		for _, value := range series.Values {
			sums[series.Name] += value
		}
		sums[series.Name] = math.Round(sums[series.Name] / 1e9)
	}
	return sums
}

type graphJSON struct {
	Name  []int
	Names []string
	Sides []struct{ Self []int64 }

	Warnings []string
}

// self sums the own weight of the functions whose names start so.
func (graph graphJSON) self(prefix string) (sum int64) {
	for node, name := range graph.Name {
		if strings.HasPrefix(graph.Names[name], prefix) {
			sum += graph.Sides[0].Self[node]
		}
	}
	return sum
}

const longStoreWindows = 1200

// longStore has too many windows to be read for each overview: 10 s each, with a second of one of 300 services.
func longStore(t *testing.T) string {
	dir := t.TempDir()
	for i := 0; i < longStoreWindows; i++ {
		w := newTestWindow(10*i, 10, "aa")
		service := map[bool]string{true: fmt.Sprint("job", i), false: "web"}[i < 300]
		w.addWith(1, service, "main;serve", 1, 1e9)
		file := must(os.Create(filepath.Join(dir, strings.NewReplacer("-", "", ":", "", "Z", ".000Z.pb").Replace(storeTime(float64(10*i))))))
		check(t, w.WriteUncompressed(file))
		check(t, file.Close())
	}
	return dir
}

func TestViewerSummaries(t *testing.T) {
	s := startServe(t, longStore(t))
	overview := func(more string) timelineJSON { return ask[timelineJSON](s.daemon, s.token, "timeline?"+more) }
	expectWhole := func(what string, timeline timelineJSON, web float64) {
		t.Helper()
		seconds := timeline.seconds()
		expectEqual(t, what, []any{timeline.Exact, timeline.Unread, len(seconds), seconds["web"], seconds[""]}, []any{0, 0, 10, web, 292.0})
	}
	const patient, hasty = "patience_ms=200000", "patience_ms=1"
	if overview(hasty).Unread == 0 {
		t.Error("the first answer waited for every window")
	}
	expectWhole("made", overview(patient), 900)
	expectWhole("kept", overview(hasty), 900)
	filtered := overview("where=comm=job7&where=tid=5")
	expectEqual(t, "filtered", []any{filtered.seconds(), filtered.Ignored}, []any{map[string]float64{"job7": 1}, []string{"tid=5"}})

	summaries := must(filepath.Glob(filepath.Join(s.cache, "summaries", "*", "*.summary")))
	expectEqual(t, "hours", len(summaries), 4)
	flipped := must(os.ReadFile(summaries[1]))
	flipped[len(flipped)-2] ^= 1
	check(t, os.WriteFile(summaries[1], flipped, 0o600))
	check(t, os.Truncate(summaries[2], 5))
	check(t, os.Remove(summaries[3]))
	expectWhole("after damage", overview(patient), 900)

	windows := must(filepath.Glob(filepath.Join(s.dir, "*")))
	check(t, os.WriteFile(windows[500], []byte("damaged"), 0o600))
	expectWhole("after a window has changed", overview(patient), 899)
	expectEqual(t, "damaged files", overview(hasty).Damaged, 1)
	for _, window := range windows[1080:] {
		check(t, os.Remove(window))
	}
	expectWhole("after windows have gone", overview(hasty), 779)
	if _, err := os.Stat(summaries[3]); err == nil {
		t.Error("a summary has outlived its windows")
	}
}

func TestViewerNeedsOnlyToRead(t *testing.T) {
	dir := longStore(t)
	program := copyFile(t, wickPath(), filepath.Join(t.TempDir(), "wick"))
	run(t, "chmod", "-R", "a+rX", filepath.Dir(dir))
	cmd := exec.Command(program, "serve", "--listen", "0", dir)
	cmd.Env = append(os.Environ(), "HOME="+dir, "XDG_CACHE_HOME=")
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	s := awaitServe(t, cmd)
	s.waitForOutput("give --cache-dir")
	expectEqual(t, "web", ask[timelineJSON](s.daemon, s.token, "timeline?patience_ms=200000").seconds()["web"], 900.0)
}

func TestViewerServerGuards(t *testing.T) {
	s := startServe(t, viewerStore(t))
	for _, route := range []string{"timeline", "graph?type=cpu", "download"} {
		s.expectStatus("/api/"+route, "", 401)
		s.expectStatus("/api/"+route, strings.Repeat("0", 64), 401)
		s.expectStatus("/api/"+route, s.token, 200)
	}
	for _, query := range []string{"graph?since=soon", "graph?type=none", "timeline?where=x", "timeline?since=@5&until=@4",
		"download?format=svg", "download?format=firefox&base_until=now", "graph?where=" + strings.Repeat("x", 20000)} {
		s.expectStatus("/api/"+query, s.token, 400)
	}
	for host, want := range map[string]int{"localhost": 200, "LOCALHOST:1": 200, "[::1]:7118": 200, "[::1]": 200, "127.0.0.2": 200,
		"example.test": 421, "localhost.example.test:7118": 421, "127.0.0.1.example.test": 421} {
		for _, path := range []string{"/", "/api/timeline?token=" + s.token} {
			request := must(http.NewRequest("HEAD", s.url+path, nil))
			request.Host, request.Close = host, true
			expectEqual(t, host+path, must(http.DefaultClient.Do(request)).StatusCode, want)
		}
	}
	s.signal(syscall.SIGTERM)
	s.succeed()
}

func children(pid int) (all []string) {
	for _, path := range must(filepath.Glob("/proc/[0-9]*/stat")) {
		stat, _ := os.ReadFile(path)
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		if len(fields) > 1 && fields[1] == fmt.Sprint(pid) {
			all = append(all, filepath.Dir(path))
		}
	}
	return all
}

// A profile that is a pipe with no writer stands for a query that takes long.
func TestViewerQueuesAndCancels(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "pipe")
	check(t, syscall.Mkfifo(pipe, 0o600))
	s := startServe(t, pipe, "--memory-limit", "50MiB")
	var clients []net.Conn
	for len(clients) < 16 {
		client := must(net.Dial("tcp", strings.TrimPrefix(s.url, "http://")))
		must(io.WriteString(client, "GET /api/graph?token="+s.token+" HTTP/1.1\r\nHost: localhost\r\n\r\n"))
		clients = append(clients, client)
	}
	s.expectStatus("/", "", 200)
	s.expectStatus("/api/timeline", s.token, 429)
	workers := children(s.pid)
	expectEqual(t, "workers", len(workers), 3)
	waitFor(t, "a worker's limits", func() bool {
		return strings.Contains(string(must(os.ReadFile(workers[0]+"/status"))), "NoNewPrivs:\t1")
	})
	expectText(t, string(must(os.ReadFile(workers[0]+"/limits"))), fmt.Sprint("Max data size ", 48<<20))
	expectEqual(t, "token in the arguments", strings.Contains(string(must(os.ReadFile(workers[0]+"/cmdline"))), s.token), false)
	for _, client := range clients {
		client.Close()
	}
	waitFor(t, "the workers to be ended", func() bool { return len(children(s.pid)) == 0 })
	s.expectStatus("/api/timeline", s.token, 200)
}

// saveVariedWindows writes windows in which half the time is in one stack, and no other repeats.
func saveVariedWindows(t *testing.T, dir string, count int) {
	for number := 0; number < count; number++ {
		w := newTestWindow(10*number, 10, "aa")
		w.addWith(0, "web", "main;steady", 1, 3000)
		w.addWith(0, "web", "main;a;b;c;d;e;f;g;h;i;j;leaf", 0, 0)
		frames := w.Sample[1].Location
		for i := 0; i < 3000; i++ {
			s := &profile.Sample{Value: []int64{1, 1}, Location: frames[:1:1]}
			for _, digit := range fmt.Sprintf("%016d", 3000*number+i) {
				s.Location = append(s.Location, frames[1+digit-'0'])
			}
			s.Location = append(s.Location, frames[11])
			w.Sample = append(w.Sample, s)
		}
		w.save(t, dir)
	}
}

func TestViewerInTheAgent(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "store")
	check(t, os.Mkdir(dir, 0o700))
	const windows = 30
	saveVariedWindows(t, dir, windows)
	split := start(t, workload(t, "split"), "600000")
	d := startDaemonUnder(t, nil, dir, "retention: 0", "--interval", "200ms", "-F", "499", "-p", fmt.Sprint(split.pid))
	d.expectStatus("/", "", 200)
	d.expectStatus("/api/graph", "", 401)
	waitFor(t, "samples in the viewer", func() bool {
		return len(d.files()) > windows && ask[graphJSON](d, d.token(), "graph?type=cpu&since=1h&where=comm=split").self("burn") > 0
	})
	expectEqual(t, "series", ask[timelineJSON](d, d.token(), "timeline?since=1h&stack=comm").Series[0].Name, "split")

	// Whole, this graph would take several times the viewer's share of the memory.
	graph := ask[graphJSON](d, d.token(), "graph?type=cpu&until=@1700000000")
	expectEqual(t, "total and steady", []int64{graph.self(""), graph.self("steady")}, []int64{windows * 6000, windows * 3000})
	if !contains(graph.Names, "[rare calls]") || graph.self("leaf") != windows*3000 {
		t.Errorf("%d nodes of %v, with %d in the leaf", len(graph.Name), graph.Names, graph.self("leaf"))
	}
	small := startServe(t, dir, "--memory-limit", "8MiB")
	status, body := small.get("/api/download?until=@1700000000", small.token)
	expectText(t, fmt.Sprintf("%d %.300s", status, body), "503", "the 8 MiB that --memory-limit leaves")

	// What is left of a low limit is all the symbolizer's.
	d.reload("retention: 0\nmemory-limit: 64MiB")
	waitFor(t, "the new limit", func() bool {
		_, body := d.get("/api/timeline?since=1s&until=now", d.token())
		return strings.Contains(body, "--memory-limit leaves nothing for queries")
	})
	d.expectStatus("/readyz", "", 200)
	expectEqual(t, "samples lost to a late drain", d.metrics()["wick_lost_samples_total/ring_full"], 0.0)
}
