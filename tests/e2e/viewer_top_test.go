package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

// terminal is a tmux server of the test's own, with one pane.
type terminal struct {
	t      *testing.T
	socket string
}

func startTerminal(t *testing.T, script string, args ...string) terminal {
	term := terminal{t, filepath.Join(t.TempDir(), "tmux")}
	start(t, hostTool(t, "tmux"), "-S", term.socket, "-f", "/dev/null", "-D")
	waitFor(t, "tmux", func() bool {
		return exec.Command("tmux", "-S", term.socket, "-N", "list-commands").Run() == nil && exists(term.socket)
	})
	term.tmux(concat([]string{"new-session", "-d", "-x", "100", "-y", "30", "sh", "-c", script, "sh"}, args)...)
	return term
}

func exists(path string) bool {
	return len(must(filepath.Glob(path))) > 0
}

func (term terminal) tmux(args ...string) string {
	return run(term.t, "tmux", concat([]string{"-S", term.socket, "-N"}, args)...)
}

// await presses keys, and returns the screen once it matches.
func (term terminal) await(pattern string, keys ...string) string {
	term.t.Helper()
	for _, key := range keys {
		term.tmux("send-keys", key)
	}
	for deadline := time.Now().Add(patience()); ; time.Sleep(50 * time.Millisecond) {
		screen := term.tmux("capture-pane", "-p")
		if regexp.MustCompile(pattern).MatchString(screen) {
			return screen
		}
		if time.Now().After(deadline) {
			term.t.Fatalf("no %q in:\n%s", pattern, screen)
		}
	}
}

func TestViewerTop(t *testing.T) {
	split := start(t, workload(t, "split"), "600000")
	hostile := start(t, copyFile(t, workload(t, "frames"), filepath.Join(t.TempDir(), "\033]2;owned\a")), "tiny_calls", "600000")
	term := startTerminal(t, `before=$(stty -g); "$@"; echo "status $?"; [ "$(stty -g)" = "$before" ] && echo restored; read _`,
		captureCommand("top", "--interval", "200ms", "-p", fmt.Sprint(split.pid, ",", hostile.pid))...)

	term.await(fmt.Sprintf(`%d +[\d.]+%% .* \\x1b\]2;owned\\x07\n`, hostile.pid))
	term.await(`(?s) split\n.*\*SELF.* burn\n`)
	expectEqual(t, "the title was set", strings.Contains(term.tmux("display", "-p", "#{pane_title}"), "owned"), false)

	term.await(`PROCESS matching SPL *\n.* split\n\n`, "Tab", "/", "SPL", "Enter")
	term.await(`(?s)this one only.*FUNCTION *\n[^\n]* burn\n`, "Enter")
	term.await(`CALLERS OF burn *\n +[678]\d\.\d%.* heavy *\n +[123]\d\.\d%.* light *\n`, "Enter")
	term.await(`CALLERS OF light > burn *\n +100\.0%.* run *\n`, "Down", "Enter")
	term.await(`FUNCTION matching hea *\n(.* heavy *\n)`, "Left", "Left", "/", "hea", "Enter")
	term.await(`\*TOTAL +FUNCTION *\n`, "s", "Escape")

	paused := term.await(`PAUSED`, "Space")
	split.waitForCPU(300 * time.Millisecond)
	expectEqual(t, "the paused screen", term.await(`PAUSED`), paused)
	term.tmux("resize-window", "-x", "50", "-y", "12")
	term.await(`^wick top.*\n +PID +RATE  PROCESS(?s:.*)\nq quit.*\n$`)
	term.await(`status 0\nrestored`, "q")
}

func TestViewerTopOfGo(t *testing.T) {
	program := start(t, workload(t, "go-plain"), "600000", "0", "leaves")
	term := startTerminal(t, `"$@"; echo "status $?"; read _`, captureCommand("top", "--interval", "200ms", "-p", fmt.Sprint(program.pid))...)
	term.await(`(?s) main\.\w+ *\n.* main\.\w+ *\n`)
	term.await(`status 0`, "q")
}

func TestViewerTopNeedsATerminal(t *testing.T) {
	r := runWick(t, "top")
	expectText(t, fmt.Sprint(r.status, " ", r.stderr), "1 wick: this needs a terminal")
}
