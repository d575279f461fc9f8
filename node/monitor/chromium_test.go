//go:build all

package monitor_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// browserTimeout allows for a heavily loaded machine.
const browserTimeout = 90 * time.Second

// browser is one tab of a headless Chromium, driven by the DevTools protocol over pipes.
type browser struct {
	t       *testing.T
	to      *os.File
	from    *os.File
	replies *bufio.Reader
	session string
	asked   int
	// fetched are the URLs that the page asked for, and complaints its errors.
	fetched, complaints []string
}

type object = map[string]any

func openBrowser(t *testing.T, url string) *browser {
	theirIn, to, err := os.Pipe()
	must(t, err)
	from, theirOut, err := os.Pipe()
	must(t, err)
	profile, err := os.MkdirTemp("", "chromium") //nolint:usetesting // its helpers may write there after it has exited
	must(t, err)
	cmd := exec.Command("chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--no-first-run",
		"--disable-background-networking", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--remote-debugging-pipe", "--user-data-dir="+profile, "about:blank")
	cmd.ExtraFiles = []*os.File{theirIn, theirOut}
	must(t, cmd.Start())
	theirIn.Close()
	theirOut.Close()
	t.Cleanup(func() {
		to.Close() // which ends it
		defer time.AfterFunc(10*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
		_ = cmd.Wait()
		from.Close()
		os.RemoveAll(profile)
	})

	b := &browser{t: t, to: to, from: from, replies: bufio.NewReader(from)}
	var tab struct{ TargetID, SessionID string }
	b.do("Target.createTarget", object{"url": "about:blank"}, &tab)
	b.do("Target.attachToTarget", object{"targetId": tab.TargetID, "flatten": true}, &tab)
	b.session = tab.SessionID
	for _, domain := range []string{"Network", "Log", "Runtime"} {
		b.do(domain+".enable", object{}, nil)
	}
	b.do("Emulation.setDeviceMetricsOverride", object{"width": 1280, "height": 720, "deviceScaleFactor": 1.25, "mobile": false}, nil)
	b.do("Emulation.setEmulatedMedia", object{"features": []object{{"name": "prefers-color-scheme", "value": "dark"}}}, nil)
	b.do("Page.navigate", object{"url": url}, nil)
	return b
}

// do runs a command, and notes the events that come before its reply.
func (b *browser) do(method string, params object, result any) {
	b.t.Helper()
	b.asked++
	command, err := json.Marshal(object{"id": b.asked, "sessionId": b.session, "method": method, "params": params})
	must(b.t, err)
	_, err = b.to.Write(append(command, 0))
	must(b.t, err)
	must(b.t, b.from.SetReadDeadline(time.Now().Add(browserTimeout)))
	for {
		text, err := b.replies.ReadBytes(0)
		must(b.t, err)
		var m struct {
			ID            int
			Method        string
			Result, Error json.RawMessage
			Params        struct{ Request struct{ URL string } }
		}
		must(b.t, json.Unmarshal(text[:len(text)-1], &m))
		switch {
		case m.Method == "Network.requestWillBeSent":
			b.fetched = append(b.fetched, m.Params.Request.URL)
		case m.Method == "Log.entryAdded", m.Method == "Runtime.exceptionThrown":
			b.complaints = append(b.complaints, string(text))
		case m.ID != b.asked:
		case m.Error != nil:
			b.t.Fatalf("%s: %s", method, m.Error)
		case result == nil:
			return
		default:
			must(b.t, json.Unmarshal(m.Result, result))
			return
		}
	}
}

func (b *browser) eval(format string, args ...any) string {
	b.t.Helper()
	var out struct{ Result struct{ Value string } }
	b.do("Runtime.evaluate", object{"expression": fmt.Sprintf("String("+format+")", args...)}, &out)
	return out.Result.Value
}

// await waits until the elements that selector finds hold text between them.
func (b *browser) await(selector, text string) {
	b.t.Helper()
	b.until("[...document.querySelectorAll(%q)].map(e => e.textContent).join('|').includes(%q)", selector, text)
}

// until waits for an expression to be true. Any one view of the page may lack
// a node that was slow to answer.
func (b *browser) until(format string, args ...any) {
	b.t.Helper()
	for deadline := time.Now().Add(browserTimeout); b.eval(format, args...) != "true"; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("%s is not true; the page says:\n%s\n%s", fmt.Sprintf(format, args...), b.eval("document.body.innerText"), b.complaints)
		}
	}
}

func (b *browser) screenshot(path string) {
	var shot struct{ Data []byte }
	b.do("Page.captureScreenshot", object{}, &shot)
	must(b.t, os.WriteFile(path, shot.Data, 0o644))
}

// checkClean fails if the page had errors, or asked for anything that is not beneath url.
func (b *browser) checkClean(url string) {
	b.t.Helper()
	equal(b.t, strings.Join(b.complaints, "\n"), "")
	for _, fetched := range b.fetched {
		if !strings.HasPrefix(fetched, url) {
			b.t.Errorf("the page fetched %s", fetched)
		}
	}
}
