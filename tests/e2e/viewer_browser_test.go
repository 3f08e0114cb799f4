package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

type object = map[string]any

// browser is one tab of a headless Chromium, driven over the DevTools pipe with real input events.
type browser struct {
	t                 *testing.T
	commands, replies *os.File
	reader            *bufio.Reader
	session           string
	loads             int
	requests          []string // every URL that the page has asked for
}

func startBrowser(t *testing.T) *browser {
	if inGuest {
		t.Skip("Chromium is too slow under emulation")
	}
	theirCommands, commands, err := os.Pipe()
	check(t, err)
	replies, theirReplies, err := os.Pipe()
	check(t, err)
	home := must(os.MkdirTemp("", "wick-chromium"))
	t.Cleanup(func() {
		commands.Close()
		replies.Close()
		waitFor(t, "Chromium's files to go", func() bool { return os.RemoveAll(home) == nil })
	})
	// It will not start as root with its sandbox, and these tests are root's.
	cmd := exec.Command(hostTool(t, "chromium"), "--headless", "--no-sandbox", "--disable-gpu", "--disable-quic",
		"--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--remote-debugging-pipe", "--user-data-dir="+home)
	cmd.Env = append(os.Environ(), "TZ=UTC", "HOME="+home, "TMPDIR="+home)
	cmd.ExtraFiles = []*os.File{theirCommands, theirReplies}
	cmd.Stdout, cmd.Stderr = theirLog(t, home), theirLog(t, home)
	startCommand(t, cmd)
	theirCommands.Close()
	theirReplies.Close()

	b := &browser{t: t, commands: commands, replies: replies, reader: bufio.NewReader(replies)}
	var target struct{ TargetID, SessionID string }
	b.call("Target.createTarget", object{"url": "about:blank"}, &target)
	b.call("Target.attachToTarget", object{"targetId": target.TargetID, "flatten": true}, &target)
	b.session = target.SessionID
	for _, domain := range []string{"Runtime", "Network", "Log"} {
		b.call(domain+".enable", object{}, nil)
	}
	b.call("Emulation.setFocusEmulationEnabled", object{"enabled": true}, nil)
	b.resize(1400, 1000)
	return b
}

// A file, since a pipe would stay open in Chromium's helpers after it has ended.
func theirLog(t *testing.T, home string) *os.File {
	log := must(os.OpenFile(filepath.Join(home, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))
	t.Cleanup(func() { log.Close() })
	return log
}

// call fails the test if, meanwhile, the page has thrown an exception or broken its own policy.
func (b *browser) call(method string, params object, result any) {
	b.t.Helper()
	command := object{"id": 1, "method": method, "params": params}
	if b.session != "" {
		command["sessionId"] = b.session
	}
	must(b.commands.Write(append(must(json.Marshal(command)), 0)))
	check(b.t, b.replies.SetReadDeadline(time.Now().Add(patience())))
	for {
		text, err := b.reader.ReadBytes(0)
		check(b.t, err)
		var message struct {
			ID            int
			Method        string
			Result, Error json.RawMessage
			Params        struct {
				Request struct{ URL string }
				Entry   struct{ Source string }
			}
		}
		check(b.t, json.Unmarshal(text[:len(text)-1], &message))
		switch {
		case message.Method == "Runtime.exceptionThrown" || message.Params.Entry.Source == "security":
			b.t.Errorf("in the page: %s", text)
		case message.Method == "Network.requestWillBeSent":
			b.requests = append(b.requests, message.Params.Request.URL)
		case message.Error != nil:
			b.t.Fatalf("%s: %s", method, message.Error)
		case message.ID != 0:
			if result != nil {
				check(b.t, json.Unmarshal(message.Result, result))
			}
			return
		}
	}
}

func evaluate[T any](b *browser, expression string) T {
	b.t.Helper()
	var reply struct {
		Result           struct{ Value T }
		ExceptionDetails json.RawMessage
	}
	b.call("Runtime.evaluate", object{"expression": expression, "returnByValue": true, "awaitPromise": true}, &reply)
	if reply.ExceptionDetails != nil {
		b.t.Fatalf("%s: %s", expression, reply.ExceptionDetails)
	}
	return reply.Result.Value
}

func (b *browser) resize(width, height int) {
	b.call("Emulation.setDeviceMetricsOverride", object{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false}, nil)
}

func (b *browser) open(url string) {
	b.t.Helper()
	// An address that differed only after '#' would not be loaded anew.
	page, state, _ := strings.Cut(url, "#")
	page, _, _ = strings.Cut(page, "?")
	b.loads++
	b.call("Page.navigate", object{"url": fmt.Sprint(page, "?load=", b.loads, "#", state)}, nil)
	b.settle()
}

// settle returns once the page has all its answers.
func (b *browser) settle() {
	b.t.Helper()
	waitFor(b.t, "the page", func() bool {
		return evaluate[bool](b, `document.body?.getAttribute('aria-busy') === 'false'`)
	})
}

func (b *browser) text(selector string) string {
	b.t.Helper()
	return evaluate[string](b, fmt.Sprintf(`(e => e.value ?? e.innerText)(document.querySelector(%q))`, selector))
}

func (b *browser) expect(selector string, parts ...string) {
	b.t.Helper()
	expectText(b.t, b.text(selector), parts...)
}

type point struct{ X, Y float64 }

func (b *browser) mouse(kind string, at point, modifiers int) {
	event := object{"type": kind, "x": at.X, "y": at.Y, "modifiers": modifiers}
	if kind != "mouseMoved" {
		event["button"], event["clickCount"] = "left", 1
	}
	b.call("Input.dispatchMouseEvent", event, nil)
}

const withShift = 8

func (b *browser) drag(from, to point, modifiers int) {
	b.mouse("mousePressed", from, modifiers)
	b.mouse("mouseMoved", to, modifiers)
	b.mouse("mouseReleased", to, modifiers)
	b.settle()
}

func (b *browser) click(selector string) {
	b.t.Helper()
	at := evaluate[point](b, fmt.Sprintf(`{ const e = document.querySelector(%q); e.scrollIntoView({block: 'nearest'});
		const r = e.getBoundingClientRect(); ({X: r.x + r.width / 2, Y: r.y + r.height / 2}) }`, selector))
	b.drag(at, at, 0)
}

// press takes names such as "ArrowDown" and "Shift+ArrowLeft".
func (b *browser) press(keys ...string) {
	for _, key := range keys {
		name := strings.TrimPrefix(key, "Shift+")
		event := object{"type": "keyDown", "key": name}
		if name != key {
			event["modifiers"] = withShift
		}
		if code := map[string]int{"Enter": 13, "Tab": 9}[name]; code != 0 {
			event["windowsVirtualKeyCode"], event["text"] = code, string(rune(code))
		}
		b.call("Input.dispatchKeyEvent", event, nil)
		b.call("Input.dispatchKeyEvent", object{"type": "keyUp", "key": name}, nil)
		b.settle()
	}
}

func (b *browser) typeText(text string) {
	b.call("Input.insertText", object{"text": text}, nil)
}

// frame is the middle of the first box of the flame graph with this name.
func (b *browser) frame(name string) point {
	b.t.Helper()
	return evaluate[point](b, fmt.Sprintf(`{ const { flame, graph } = page;
		const cell = flame.rows.flat().find(cell => cell.box && graph.names[graph.name[cell.box.node]] === %s);
		flame.scroller.scrollTop = (cell.box.depth - 5) * ROW_HEIGHT; flame.scroller.scrollIntoView({block: 'nearest'});
		const r = flame.scroller.getBoundingClientRect();
		({X: r.x + cell.x + cell.width / 2, Y: r.y + (cell.box.depth + 0.5) * ROW_HEIGHT - flame.scroller.scrollTop}) }`,
		must(json.Marshal(name))))
}

// row is the names at one depth of the flame graph, with their shares of its width.
func (b *browser) row(depth int) string {
	return evaluate[string](b, fmt.Sprintf(`page.flame.rows[%d].map(cell => page.graph.names[page.graph.name[cell.box.node]] +
		' ' + Math.round(100 * cell.width / page.flame.width)).join(', ')`, depth))
}

// pixel is the red, green and blue that a canvas has at a point of the window.
func (b *browser) pixel(canvas string, at point) []int {
	return evaluate[[]int](b, fmt.Sprintf(`{ const c = $(%q), r = c.getBoundingClientRect();
		[...c.getContext('2d').getImageData(%f - r.x, %f - r.y, 1, 1).data].slice(0, 3) }`, canvas, at.X, at.Y))
}

// moment is where the timeline shows this second of the test store.
func (b *browser) moment(second float64) point {
	return evaluate[point](b, fmt.Sprintf(`{ scrollTo(0, 0); const r = $('timeline').getBoundingClientRect();
		({X: r.x + page.store.timeline.xOf(%f), Y: r.y + 110}) }`, float64(storeStart.UnixMilli())+1000*second))
}
