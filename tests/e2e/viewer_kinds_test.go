package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestViewerOfRealWaits(t *testing.T) {
	sleeper := startSleeper(t)
	a := startAgent(t, "--interval", "500ms", "--wall", "-p", sleeper)
	a.waitForWindows(3)
	window := a.stop()[1]
	at := func(quarters int64) string {
		ns := window.TimeNanos + quarters*(window.DurationNanos/4)
		return fmt.Sprintf("@%d.%09d", ns/1e9, ns%1e9)
	}
	s := startServe(t, a.dir)
	middle := "type=wall&since=" + at(1) + "&until=" + at(2)
	expectEqual(t, "the part of a wait", ask[graphJSON](s.daemon, s.token, "graph?"+middle).self(""), window.DurationNanos/4)
	timeline := ask[timelineJSON](s.daemon, s.token, "timeline?type=off_cpu&since="+at(0)+"&until="+at(4))
	values := timeline.Series[0].Values
	for _, ns := range values[:len(values)-1] {
		if threads := ns / timeline.Bucket / 1e6; threads < 0.99 || threads > 1.01 {
			t.Fatalf("one thread waits, and the chart shows %v", threads)
		}
	}

	firefox, _ := convert[firefoxProfile](t, a.files()[1], ".firefox.json")
	expectEqual(t, "Firefox's weights", firefox.Threads[0].Samples.Weight, []float64{float64(window.Sample[0].Value[0])})
	expectEqual(t, "CPU samples", strings.Contains(reportText(t, a.files()[1]), "Stacks:"), false)

	page := filepath.Join(t.TempDir(), "waits.html")
	argv := captureCommand("record", "--off-cpu", "-d", "100ms", "-p", sleeper, "-o", page)
	run(t, argv[0], argv[1:]...)
	expectEqual(t, "the page has the waits", strings.Contains(string(must(os.ReadFile(page))), `{"type":"off_cpu"`), true)
}

func TestViewerOfLiveMemory(t *testing.T) {
	dir := t.TempDir()
	for i := 0; i < 3; i++ {
		w := newTestWindow(10*i, 10, "aa")
		w.Comments = append(w.Comments, "wick.version=0")
		w.addType("inuse_space", "bytes")
		w.addWith(10, "web", "main;keep", 0, 0, int64(100*(i+1))).NumLabel["end_timestamp_ns"][0]--
		w.save(t, dir)
	}
	s := startServe(t, dir)
	graph := func(from, to float64) graphJSON {
		return ask[graphJSON](s.daemon, s.token, "graph?type=inuse_space&since=@"+secondsOf(from)+"&until=@"+secondsOf(to))
	}
	expectEqual(t, "live", []int64{graph(0, 30).self(""), graph(0, 25).self("")}, []int64{300, 200})
	expectText(t, fmt.Sprint(graph(12, 15).Warnings), "none ends in the range")
	expectEqual(t, "byte-seconds", ask[timelineJSON](s.daemon, s.token, "timeline?type=inuse_space").seconds()["web"], 6000.0)
}

func TestViewerOfASavedMergeWithAGap(t *testing.T) {
	dir, merged := viewerStore(t), filepath.Join(t.TempDir(), "merged.pb.gz")
	run(t, wickPath(), "report", "-o", merged, dir)
	s := startServe(t, merged)
	var total float64
	for _, series := range ask[timelineJSON](s.daemon, s.token, "timeline").Series {
		for _, ns := range series.Values {
			total += ns
		}
	}
	expectEqual(t, "CPU time", total, 31e9)
}
