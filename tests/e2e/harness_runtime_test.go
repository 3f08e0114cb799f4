package e2e

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"sort"
	"strings"
	"testing"

	"github.com/google/pprof/profile"
)

// installation is one version of a runtime.
type installation struct {
	name, prefix string
}

// program is the path of one of its programs.
func (in installation) program(name string) string {
	return filepath.Join(in.prefix, "bin", name)
}

// installations lists the prefixes in a variable such as WICK_TEST_PYTHONS, or else the
// distribution's. Each must have bin/PROGRAM.
func installations(t testing.TB, variable, debianPrefix, program string) (found []installation) {
	t.Helper()
	for _, prefix := range filepath.SplitList(os.Getenv(variable)) {
		found = append(found, installation{filepath.Base(prefix), prefix})
	}
	if found == nil {
		found = []installation{{"debian", debianPrefix}}
	}
	for _, in := range found {
		hostTool(t, in.program(program))
	}
	return found
}

// eachInstallation runs a subtest for each of installations().
func eachInstallation(t *testing.T, variable, debianPrefix, program string, test func(*testing.T, installation)) {
	t.Helper()
	for _, in := range installations(t, variable, debianPrefix, program) {
		in := in
		t.Run(in.name, func(t *testing.T) { test(t, in) })
	}
}

// sourceFrame is a frame of a user stack. A native one has no language.
type sourceFrame struct {
	language, function, file string
	line                     int64
}

// String is "FUNCTION FILE:LINE" with the file's base name, or only the function if it is native.
func (f sourceFrame) String() string {
	if f.language == "" {
		return f.function
	}
	return fmt.Sprintf("%s %s:%d", f.function, filepath.Base(f.file), f.line)
}

// languageOf is the LANGUAGE of a mapping named "[runtime:LANGUAGE]", "go" for Go source, or "".
func languageOf(location *profile.Location) string {
	const prefix = "[runtime:"
	if len(location.Line) > 0 && strings.HasSuffix(location.Line[0].Function.Filename, ".go") {
		return "go"
	}
	if location.Mapping == nil || !strings.HasPrefix(location.Mapping.File, prefix) {
		return ""
	}
	return strings.TrimSuffix(location.Mapping.File[len(prefix):], "]")
}

// sourceFrames is the user stack, root first.
func (s sample) sourceFrames() (frames []sourceFrame) {
	for i := len(s.Location) - 1; i >= 0; i-- {
		location := s.Location[i]
		if location.Mapping != nil && location.Mapping.File == kernelMapping {
			break
		}
		for j := len(location.Line) - 1; j >= 0; j-- {
			line := location.Line[j]
			frames = append(frames, sourceFrame{languageOf(location), line.Function.Name, line.Function.Filename, line.Line})
		}
	}
	return frames
}

// framesIn keeps the frames of one language, root first.
func (s sample) framesIn(language string) (frames []sourceFrame) {
	for _, frame := range s.sourceFrames() {
		if frame.language == language {
			frames = append(frames, frame)
		}
	}
	return frames
}

// sourceStack joins frames as a chain does: "main app.py:3;descend app.py:9 x500;qsort;".
func sourceStack(frames []sourceFrame) string {
	names := make([]string, len(frames))
	for i, frame := range frames {
		names[i] = frame.String()
	}
	return judged(names)
}

// at is the chain's frame for a function at the one line of a file that ends with the marker, or
// at any of them if there are several: at(t, path, "descend", "# recurses").
func at(t testing.TB, path, function, marker string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	var lines []string
	for i, line := range strings.Split(string(text), "\n") {
		if strings.HasSuffix(line, marker) {
			lines = append(lines, fmt.Sprint(i+1))
		}
	}
	if lines == nil {
		t.Fatalf("no line of %s ends with %q", path, marker)
	}
	return regexp.QuoteMeta(function+" "+filepath.Base(path)) + ":(?:" + strings.Join(lines, "|") + ")"
}

// anyNative is like "..." in a source chain, for frames that are no runtime's.
const anyNative = "<native>"

// hasSourceChain accepts a stack that is the whole of one of the chains, where a runtime's frames
// read as sourceFrame prints them. Begin and end a chain with "..." to allow other frames there.
func hasSourceChain(chains ...string) func(sample) bool {
	var patterns []string
	for _, chain := range chains {
		pattern := ""
		for _, frame := range strings.Split(chain, ";") {
			if frame == "..." {
				pattern += "(?:[^;]+;)*"
			} else if frame == anyNative {
				pattern += `(?:(?:[^;:]|::|: )+;)*` // none has ":LINE"
			} else {
				pattern += "(?:" + strings.ReplaceAll(frame, ".*", "[^;]*") + ");"
			}
		}
		patterns = append(patterns, pattern)
	}
	expression := regexp.MustCompile("^(?:" + strings.Join(patterns, "|") + ")$")
	return func(s sample) bool { return expression.MatchString(sourceStack(s.sourceFrames())) }
}

// expectSourceChain wants this share of the samples to have one of the chains.
func expectSourceChain(t testing.TB, all samples, share float64, chains ...string) {
	t.Helper()
	good := hasSourceChain(chains...)
	bad := all.where(func(s sample) bool { return !good(s) })
	total := all.count()
	t.Logf("%d of %d samples have the known chain", total-bad.count(), total)
	if total > 0 && float64(total-bad.count()) >= share*float64(total) {
		return
	}
	others := shares{}
	for _, s := range bad {
		others[sourceStack(s.sourceFrames())] += float64(s.count)
	}
	var text strings.Builder
	for _, stack := range others.hottest(6) {
		fmt.Fprintf(&text, "%6g %.3000s\n", others[stack], stack)
	}
	t.Errorf("want %g%% to have\n%s\nthe others:\n%s", 100*share, strings.Join(chains, "\n"), &text)
}

// shares gives each function's weight in a profile, in any unit.
type shares map[string]float64

func (weights shares) hottest(count int) (names []string) {
	for name := range weights {
		names = append(names, name)
	}
	sort.Strings(names)
	sort.SliceStable(names, func(i, j int) bool { return weights[names[i]] > weights[names[j]] })
	if len(names) > count {
		names = names[:count]
	}
	return names
}

func (weights shares) total() (sum float64) {
	for _, weight := range weights {
		sum += weight
	}
	return sum
}

// leafShares counts each sample for its innermost function of a language.
func leafShares(all samples, language string) shares {
	weights := shares{}
	for _, s := range all {
		if frames := s.framesIn(language); len(frames) > 0 {
			weights[frames[len(frames)-1].function] += float64(s.count)
		}
	}
	return weights
}

// expectSameHottest wants each of either profile's `count` hottest functions to have the same
// share (0 to 1) in the other, within `margin`, and to be there at all.
func expectSameHottest(t testing.TB, ours, theirs shares, count int, margin float64) {
	t.Helper()
	if len(ours) < count || len(theirs) < count {
		t.Fatalf("wick has %d functions and the other profiler %d, want %d", len(ours), len(theirs), count)
	}
	var seen []string
	for _, name := range concat(theirs.hottest(count), ours.hottest(count)) {
		if contains(seen, name) {
			continue
		}
		seen = append(seen, name)
		our, their := ours[name]/ours.total(), theirs[name]/theirs.total()
		report := t.Logf
		if math.Abs(our-their) > margin || our == 0 || their == 0 {
			report = t.Errorf
		}
		report("%5.1f%% in wick, %5.1f%% in the other: %s", 100*our, 100*their, name)
	}
}
