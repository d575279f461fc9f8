package conform

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	misbehave = "be-no-testee"
	readyLine = `{"event": "ready", "peer": "12D3KooW", "addr": "/ip4/127.0.0.1/udp/9/quic-v1"}`
)

// misbehaving is a program that answers each line that it reads with the next
// of these. For "crash" it exits.
func misbehaving(answers ...string) []string {
	return append([]string{os.Args[0], misbehave}, answers...)
}

func misbehaveIfChild() {
	if len(os.Args) < 2 || os.Args[1] != misbehave {
		return
	}
	fmt.Fprintln(os.Stderr, "started")
	for in, i := bufio.NewReader(os.Stdin), 2; ; i++ {
		switch _, err := in.ReadString('\n'); {
		case err != nil:
			os.Exit(0)
		case i >= len(os.Args):
		case os.Args[i] == "crash":
			os.Exit(3)
		default:
			fmt.Println(os.Args[i])
		}
	}
}

type writerFunc func(string)

func (w writerFunc) Write(p []byte) (int, error) {
	w(string(p))
	return len(p), nil
}

func TestAProgramThatIsNoTesteeIsStartedOnceAndToldWhy(t *testing.T) {
	cases := mustCases(t)
	for want, command := range map[string][]string{
		"starting the testee":          {"./no-such-program"},
		"it exited (exit status 3)":    misbehaving("crash"),
		`the line "listening…"`:        misbehaving("listening…"),
		`it has no "event"`:            misbehaving(`{"ready": true}`),
		`its first event is "done"`:    misbehaving(`{"event": "done"}`),
		`has no "peer"`:                misbehaving(`{"event": "ready"}`),
		`"127.0.0.1:4710" is not like`: misbehaving(`{"event": "ready", "peer": "12D3KooW", "addr": "127.0.0.1:4710"}`),
	} {
		var log strings.Builder
		results, err := Runner{Command: command, Stderr: &log, Patience: time.Hour}.Run(t.Context(), cases)
		if len(results) > 0 || err == nil || !strings.Contains(err.Error(), want) || strings.Count(log.String(), "started") > 1 {
			t.Errorf("%v: got %d results, the log %q and the error %v, want %q", command, len(results), &log, err, want)
		}
	}
}

func TestASilentTesteeDrawsAHint(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var hinted sync.Once
	stderr := writerFunc(func(text string) {
		if strings.Contains(text, "flush") {
			hinted.Do(cancel)
		}
	})
	if _, err := (Runner{Command: misbehaving(), Stderr: stderr, Patience: time.Millisecond}).Run(ctx, mustCases(t)[:1]); err == nil {
		t.Error("it passed")
	}
	hinted.Do(func() { t.Error("there was no hint") })
}

func TestATesteeThatStopsFailsNoCaseAndIsReportedOnce(t *testing.T) {
	var calls []*Case // They begin with a command, and dial nothing.
	for _, c := range mustCases(t) {
		if !c.Full && len(c.settings) == 0 && strings.HasPrefix(c.steps[0].text, "app send call") {
			calls = append(calls, c)
		}
	}
	for answer, want := range map[string]string{"crash": "it exited (exit status 3)", "oops": `the line "oops"`} {
		results, err := Runner{Command: misbehaving("\n"+readyLine+"\r", answer), Patience: time.Minute}.Run(t.Context(), calls)
		if len(results) > 0 || err == nil || strings.Count(err.Error(), want) != 1 {
			t.Fatalf("got %d results and the error %v, want %q", len(results), err, want)
		}
		if named := strings.Count(err.Error(), "\n  "); named < 1 || named > maxOpening {
			t.Errorf("of %d cases, %d are said to have been under way: %v", len(calls), named, err)
		}
	}
}
