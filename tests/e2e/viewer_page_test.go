package e2e

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"
)

const hostileName = `</script><img src=x onerror="window.broken=1"><!--`

// addType gives every sample so far a value of 0 for one more sample type.
func (w testWindow) addType(name, unit string) {
	w.SampleType = append(w.SampleType, &profile.ValueType{Type: name, Unit: unit})
	for _, s := range w.Sample {
		s.Value = append(s.Value, 0)
	}
}

func (w testWindow) addWith(second int, comm, stack string, values ...int64) *profile.Sample {
	w.add(second, comm, stack)
	s := w.Sample[len(w.Sample)-1]
	s.Value, s.Label["service_name"] = values, []string{comm}
	return s
}

// viewerStore is one CPU's work. For 20 s "web" has a quarter of it and "batch" the rest, and for
// 10 s the other way round. After a gap of 10 s comes a window of oddities, with one more sample type.
func viewerStore(t *testing.T) string {
	dir := t.TempDir()
	for _, start := range []int{0, 10, 20} {
		w := newTestWindow(start, 10, "aa")
		w.Period = 25e7
		w.Comments = append(w.Comments, "wick.stall.steal_ns=1000000000", "wick.version=0")
		for tick := 0; tick < 40; tick++ {
			comm, stack := "batch", "main;sort>compare"
			if (tick%4 == 0) != (start == 20) {
				comm, stack = "web", "main;serve;sys_read"
			}
			w.addWith(0, comm, stack, 1, 25e7).NumLabel["end_timestamp_ns"][0] += int64(tick) * 25e7
		}
		w.save(t, dir)
	}
	w := newTestWindow(40, 10, "aa")
	w.Period, w.Comments = 25e7, append(w.Comments, "wick.version=0")
	w.addWith(1, hostileName, "main;"+strings.ReplaceAll(hostileName, ">", "›"), 1, 25e7)
	w.Function[len(w.Function)-1].Name = hostileName
	w.addWith(2, "batch", "[truncated: file gone];sort", 1, 25e7)
	w.Sample[1].Location[1].Mapping = nil
	w.addWith(3, "batch", "main;app+0x1234", 2, 50e7)
	w.addType("events", "count")
	w.addWith(5, "web", "main;serve;sys_fsync", 0, 0, 3).Label["probe"] = []string{"fsync"}
	w.save(t, dir)
	return dir
}

func secondsOf(second float64) string {
	return fmt.Sprintf("%.3f", float64(storeStart.Unix())+second)
}

func between(from, to float64) string {
	return "&since=" + secondsOf(from) + "&until=" + secondsOf(to)
}

func TestViewerPage(t *testing.T) {
	b := startBrowser(t)
	server := startServe(t, viewerStore(t))
	step := func(name, state string, body func(t *testing.T)) {
		t.Run(name, func(t *testing.T) {
			b.t = t
			b.open(server.link + state)
			body(t)
		})
		b.t = t
	}

	step("overview", "", func(t *testing.T) {
		b.expect("#host", "box · 2 CPUs")
		b.expect("#total", "31 s cpu", "124 samples")
		b.mouse("mouseMoved", b.moment(0.1), 0)
		b.expect("#tip", "12:00:00.000", "web 1 CPU", "steal 0.1 CPUs", "lost 0.2/s")
		b.mouse("mouseMoved", b.moment(35), 0)
		b.expect("#tip", "Nothing was recorded")
		b.mouse("mouseMoved", b.moment(45.1), 0)
		b.expect("#tip", "fsync 3 hits")
		b.expect("#quality", "Complete stacks 99.1%", "file gone: the process ended", "every frame named 98.3%",
			"app: the file is stripped", "ring_full: 8 samples", "Time recorded 80%")
		if address := evaluate[string](b, "location.href"); strings.Contains(address, server.token) {
			t.Errorf("the address still has the token: %s", address)
		}
	})
	step("ranges", "", func(t *testing.T) {
		b.drag(b.moment(9.9), b.moment(19.9), 0)
		expectEqual(t, "groups", b.row(1), "service_name=batch 75, service_name=web 25")
		b.click("#zoom-in")
		b.drag(b.moment(11.9), b.moment(12.1), 0)
		b.expect("#total", "250 ms cpu", "1 sample")
		expectEqual(t, "leaf", b.row(4), "sys_read 100")
		b.open(evaluate[string](b, "location.href"))
		b.expect("#total", "250 ms cpu")

		b.click("#since")
		evaluate[any](b, "$('since').select()")
		b.typeText("12:00:10")
		b.press("Enter")
		b.expect("#total", "9 samples")
		evaluate[any](b, "new Promise(done => { addEventListener('popstate', () => done()); history.back() })")
		b.settle()
		b.expect("#total", "1 sample")
	})
	step("flame graph", between(0, 20), func(t *testing.T) {
		b.mouse("mouseMoved", b.frame("compare"), 0)
		b.expect("#tip", "compare /build/src/app.c:7 inlined, in /bin/app", "Self 15 s (75.0%)")
		user, kernel := b.pixel("flame", b.frame("serve")), b.pixel("flame", b.frame("sys_read"))
		if user[0] <= user[2] || kernel[0] >= kernel[2] {
			t.Errorf("user code is %v and the kernel %v, want warm and cool", user, kernel)
		}
		b.drag(b.frame("serve"), b.frame("serve"), 0)
		expectEqual(t, "zoomed", b.row(4), "sys_read 100")
		b.open(evaluate[string](b, "location.href"))
		expectEqual(t, "zoomed, from the address", b.row(4), "sys_read 100")
		b.click("#inverted")
		expectEqual(t, "inverted", b.row(1)+"; "+b.row(2), "compare 75, sys_read 25; sort 75, serve 25")
		b.click("#search")
		b.typeText("SERVE$|sys_")
		b.expect("#matched", "25.0% matched")
		b.expect("#function-count", "2 of 5")
		b.click("#no_kernel")
		expectEqual(t, "without the kernel", b.row(1), "compare 75, serve 25")
	})
	step("functions", between(0, 20), func(t *testing.T) {
		b.expect("#functions tbody", "15 s 75.0% 15 s 75.0% compare 5 s 25.0% 5 s 25.0% sys_read")
		b.click("#sort-total")
		b.expect("#functions tbody tr", "20 s 100.0% main")
		b.expect("#neighbours", "None", "15 s 75.0% sort 5 s 25.0% serve")
		b.click(".callees tr:last-child")
		b.expect("#chosen", "serve")
		b.expect(".callers", "5 s 100.0% main")
	})
	step("filters and kinds", "", func(t *testing.T) {
		b.press("f")
		b.typeText("comm!=batch")
		b.press("Enter")
		b.expect("#total", "51 samples")
		expectEqual(t, "series", strings.Contains(b.text("#legend"), "batch"), false)
		b.press("Escape", "f")
		b.typeText("comm~(")
		b.press("Enter")
		b.expect("#problem", "where")
		b.click("#filters button:last-child")
		expectEqual(t, "problem", b.text("#problem"), "")
		evaluate[any](b, "$('type').focus()")
		b.call("Input.dispatchKeyEvent", object{"type": "char", "text": "e"}, nil)
		b.settle()
		b.expect("#total", "3 events")
		expectEqual(t, "leaf", b.row(4), "sys_fsync 100")
	})
	step("comparison", between(20, 30), func(t *testing.T) {
		b.drag(b.moment(0), b.moment(19.95), withShift)
		b.expect("#functions tbody", "+49")
		b.click("#compare")
		b.click("#compare")
		b.expect("#functions tbody", "+500 ms/s +50.0% sys_read", "-500 ms/s -50.0% compare")
		more, less := b.pixel("flame", b.frame("serve")), b.pixel("flame", b.frame("sort"))
		if more[0] <= more[2] || less[0] >= less[2] {
			t.Errorf("more is %v and less %v, want red and blue", more, less)
		}
	})
	step("keyboard", between(0, 10), func(t *testing.T) {
		b.press("g", "ArrowDown", "ArrowRight", "ArrowDown", "ArrowDown")
		b.expect("#frame", "serve · Total 2.5 s (25.0%)")
		b.press("Enter")
		expectEqual(t, "zoomed", b.row(3), "serve 100")
		b.press("Escape", "i")
		expectEqual(t, "inverted", b.row(1), "compare 75, sys_read 25")
		b.press("Tab", "Tab", "Tab", "Tab", "ArrowDown", "Enter")
		b.expect("#chosen", "sys_read")
		b.press("t", "ArrowRight", "Shift+ArrowRight")
		b.expect("#since", "12:00:02.500")
		b.expect("#until", "12:00:15.000")
	})
	step("names stay text", between(41, 42), func(t *testing.T) {
		b.mouse("mouseMoved", b.frame(hostileName), 0)
		for _, selector := range []string{"#tip", "#functions", "#legend", "#chosen"} {
			b.expect(selector, hostileName)
		}
		expectEqual(t, "markup", evaluate[bool](b, "!!(window.broken || document.querySelector('img'))"), false)
	})
	step("download", between(0, 10)+"&where=comm=web", func(t *testing.T) {
		dir := t.TempDir()
		b.call("Page.setDownloadBehavior", object{"behavior": "allow", "downloadPath": dir}, nil)
		b.click("[popovertarget=downloads]")
		b.click("[data-format=pprof]")
		path := filepath.Join(dir, "wick.pb.gz")
		waitFor(t, "the download", func() bool { status, err := os.Stat(path); return err == nil && status.Size() > 0 })
		expectEqual(t, "CPU time", readProfile(t, path).samples.cpuTime(), 2500*time.Millisecond)
	})
	step("themes", "", func(t *testing.T) {
		const background = "getComputedStyle(document.body).backgroundColor"
		light := evaluate[string](b, background)
		b.call("Emulation.setEmulatedMedia", object{"features": []object{{"name": "prefers-color-scheme", "value": "dark"}}}, nil)
		waitFor(t, "the dark theme", func() bool { return evaluate[string](b, background) != light })
		b.click("#theme")
		expectEqual(t, "after the switch", evaluate[string](b, background), light)
	})
	step("token", "", func(t *testing.T) {
		evaluate[any](b, "localStorage.clear()")
		b.open(server.url + "/")
		b.expect("main", "needs its token")
		b.click("#token")
		b.typeText(server.token)
		b.press("Enter")
		b.expect("#total", "31 s cpu")
	})
	for _, url := range b.requests {
		if !strings.HasPrefix(url, server.url+"/") && !strings.HasPrefix(url, "data:") && !strings.HasPrefix(url, "blob:") {
			t.Errorf("the page asked for %s", url)
		}
	}

	t.Run("long store", func(t *testing.T) {
		b.t = t
		b.open(startServe(t, longStore(t)).link)
		b.expect("#timeline-note", "Drag to choose")
		b.expect("#total", "30 samples")
		b.click("#presets button")
		b.expect("#total", "6 samples")
	})
	t.Run("a name that looks like a pattern", func(t *testing.T) {
		b.t = t
		dir, w := t.TempDir(), newTestWindow(0, 10, "aa")
		w.addWith(1, "~.", "main;odd", 2, 2e7)
		w.addWith(2, "web", "main;serve", 1, 1e7)
		w.save(t, dir)
		token := filepath.Join(t.TempDir(), "token")
		check(t, os.WriteFile(token, []byte(`a^token|with{all}"sorts"%20é`), 0o600))
		b.open(startServe(t, dir, "--token-file", token).link)
		b.click("#legend button")
		b.expect("#total", "2 samples")
	})
	t.Run("empty store", func(t *testing.T) {
		b.t = t
		b.open(startServe(t, t.TempDir()).link)
		b.expect("#problem", "found no profile")
	})
	t.Run("saved by report", func(t *testing.T) {
		b.t, b.requests = t, nil
		path := filepath.Join(t.TempDir(), "saved.html")
		run(t, wickPath(), "report", "-o", path, "--sample-type", "cpu", "--since", storeTime(41), "--until", storeTime(42), server.dir)
		b.open("file://" + path)
		expectEqual(t, "leaf", b.row(2), hostileName+" 100")
		expectEqual(t, "requests", len(strings.Split(strings.Join(b.requests, " "), "://")), 2)
	})
	t.Run("saved by record", func(t *testing.T) {
		b.t = t
		path := filepath.Join(t.TempDir(), "split.html")
		argv := captureCommand("record", "-o", path, "--", workload(t, "split"), "500")
		run(t, argv[0], argv[1:]...)
		b.open("file://" + path + "#search=^heavy$")
		var share float64
		must(fmt.Sscanf(b.text("#matched"), "%f%% matched", &share))
		if math.Abs(share-75) > 12 {
			t.Errorf("heavy has %v%%, want 75%%", share)
		}
		b.mouse("mouseMoved", b.frame("heavy"), 0)
		b.expect("#tip", "tests/workloads/split.c:12")
	})
}
