package e2e

import (
	"bytes"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"
)

// kindsWindow has a CPU sample that is wall time too, and one sample of each other kind.
func kindsWindow() *exportWindow {
	w := newExportWindow(time.Minute)
	w.Comments = append(w.Comments, "wick.version=0")
	for _, kind := range [][2]string{{"events", "count"}, {"alloc_objects", "count"}, {"alloc_space", "bytes"},
		{"inuse_objects", "count"}, {"inuse_space", "bytes"}, {"off_cpu", "nanoseconds"}, {"wall", "nanoseconds"}} {
		w.SampleType = append(w.SampleType, &profile.ValueType{Type: kind[0], Unit: kind[1]})
	}
	for i, values := range [][]int64{{1, exportPeriod, 0, 0, 0, 0, 0, 0, 100}, {0, 0, 2, 0, 0, 0, 0, 0, 0},
		{0, 0, 0, 3, 4, 0, 0, 0, 0}, {0, 0, 0, 0, 0, 5, 6, 0, 0}, {0, 0, 0, 0, 0, 0, 0, 7, 7}} {
		w.add("web", []string{fmt.Sprint("f", i)}, "trace endpoint", "GET /", "trace_id", fmt.Sprintf("%032d", i+1))
		w.Sample[i].Value = values
	}
	return w
}

// addTypes sums each sample type under the name that `name` gives it.
func (c stackCounts) addTypes(p *profile.Profile, name func(*profile.ValueType) string) stackCounts {
	for i, kind := range p.SampleType {
		for _, s := range p.Sample {
			c[name(kind)] += s.Value[i]
		}
	}
	return c
}

func TestExportKinds(t *testing.T) {
	t.Parallel()
	zstd := hostTool(t, "zstd")
	w, pyroscope, otlp, datadog := kindsWindow(), startReceiver(t, nil), startReceiver(t, nil), startReceiver(t, nil)
	parca, parcaURL := startGRPCReceiver(t, nil)
	a := exportFrom(t, storeOf(t, w), "pyroscope="+pyroscope.URL, "parca="+parcaURL, "otlp="+otlp.URL, "datadog="+datadog.URL)
	a.waitForCursors(4, w)

	for server, decode := range map[*receiver]func([]byte) []pushedSeries{pyroscope: pyroscopeSeries, parca: parcaSeries} {
		got := stackCounts{}
		for _, u := range server.uploads() {
			for _, series := range decode(u.body) {
				p := must(profile.ParseData(series.Profile))
				got.addTypes(p, func(kind *profile.ValueType) string {
					return fmt.Sprintf("%s:%s:%s:%s:%s delta=%v", series.Labels["__name__"], kind.Type, kind.Unit,
						p.PeriodType.Type, p.PeriodType.Unit, p.DurationNanos != 0)
				})
			}
		}
		expectEqual(t, "series", got, stackCounts{
			"process_cpu:samples:count:cpu:nanoseconds delta=true":       1,
			"process_cpu:cpu:nanoseconds:cpu:nanoseconds delta=true":     exportPeriod,
			"events:events:count:events:count delta=true":                2,
			"memory:alloc_objects:count:space:bytes delta=true":          3,
			"memory:alloc_space:bytes:space:bytes delta=true":            4,
			"memory:inuse_objects:count:space:bytes delta=false":         5,
			"memory:inuse_space:bytes:space:bytes delta=false":           6,
			"off_cpu:off_cpu:nanoseconds:off_cpu:nanoseconds delta=true": 7,
			"wall:wall:nanoseconds:wall:nanoseconds delta=true":          107,
		})
	}

	request, got := parseWire(gunzipped(otlp.uploads()[0].body)), stackCounts{}
	for _, p := range request.message(1).message(2).messages(2) {
		name := fmt.Sprintf("%s", request.message(2)[5][p.message(1).number(1)])
		expectEqual(t, name+" has a duration in OTLP", p.number(4) != 0, !strings.HasPrefix(name, "inuse_"))
		for _, s := range p.messages(2) {
			got[fmt.Sprintf("%s/%d", name, p.number(6))] += int64(s.number(4))
		}
	}
	expectEqual(t, "OTLP types and periods", got, stackCounts{fmt.Sprint("samples/", exportPeriod): 1, "events/0": 2,
		"alloc_objects/0": 3, "alloc_space/0": 4, "inuse_objects/0": 5, "inuse_space/0": 6, "off_cpu/0": 7, "wall/0": 107})

	form := parseDatadog(t, datadog.uploads()[0])
	expectEqual(t, "requests, of which a live block is none", fmt.Sprint(form.event["endpoint_counts"]), "map[GET /:4]")
	cmd := exec.Command(zstd, "-dc")
	cmd.Stdin = bytes.NewReader(form.pprof)
	p := must(profile.ParseData([]byte(startCommand(t, cmd).succeed().stdout)))
	expectEqual(t, "Datadog's types", stackCounts{}.addTypes(p, func(kind *profile.ValueType) string { return kind.Type }),
		stackCounts{"cpu-samples": 1, "cpu-time": exportPeriod, "tracepoint": 2, "alloc-samples": 3, "alloc-space": 4,
			"inuse-objects": 5, "inuse-space": 6, "off-cpu-time": 7, "wall-time": 107})
	expectEqual(t, "samples sent", a.totals("pyroscope").sent >= len(w.Sample), true)
}
