package mcp_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/bridge/mcp"
)

// echoes reports whether a line comes back from a server that is cat.
func (b *bridge) echoes() bool {
	go fmt.Fprintln(b.in, "{}")
	line, _ := bufio.NewReader(b).ReadString('\n')
	return line == "{}\n"
}

func TestRootsReachTheServerOnlyIfTheOperatorSaysSo(t *testing.T) {
	const answer = `{"jsonrpc":"2.0","id":1,"result":{"roots":[{"uri":"file:///home"}]}}` + "\n"
	for _, allowed := range []bool{false, true} {
		withWorld(t, mcp.Config{Server: cat, ClientRoots: allowed}, func(t *testing.T, w *world) {
			b := w.bridge(t, "a", "tools")
			go func() { _, _ = io.WriteString(b.in, answer); b.in.Close() }()
			got, _ := io.ReadAll(b)
			want(t, "the server got the roots", string(got) == answer, allowed)
			want(t, "the server got a refusal", strings.Contains(string(got), `"id":1,"error"`), !allowed)
		})
	}
}

func TestAnOrdinaryOperationIsRefusedWithoutRunning(t *testing.T) {
	withWorld(t, mcp.Config{}, func(t *testing.T, w *world) {
		w.Host("b").Node().Handle("charge", func(context.Context, *node.Request) ([]byte, error) {
			t.Error("it ran")
			return nil, nil
		})
		err := w.bridge(t, "a", "charge").wait()
		if e, _ := errors.AsType[*node.Error](err); e == nil || e.Code != node.ErrBadRequest || e.Ran != node.RanNo {
			t.Errorf("got %v", err)
		}
	})
}

func TestASlowAnswerToABatchOutlivesStdin(t *testing.T) {
	const answer = `[{"jsonrpc":"2.0","id":1,"result":{}},{"jsonrpc":"2.0","id":2,"result":{}}]` + "\n"
	slow := func(ctx context.Context, _ *node.Request, stdin io.ReadCloser, stdout io.Writer) error {
		_, _ = io.Copy(io.Discard, stdin)
		select {
		case <-time.After(time.Minute):
			_, _ = io.WriteString(stdout, answer)
		case <-ctx.Done():
		}
		<-ctx.Done()
		return nil
	}
	withWorld(t, mcp.Config{Server: slow}, func(t *testing.T, w *world) {
		b, begun := w.bridge(t, "a", "tools"), time.Now()
		fmt.Fprintln(b.in, `[{"jsonrpc":"2.0","id":1,"method":"a"},{"jsonrpc":"2.0","id":2,"method":"b"}]`)
		b.in.Close()
		got, _ := io.ReadAll(b)
		want(t, "the output", string(got), answer)
		want(t, "minutes until the server was stopped", time.Since(begun).Round(time.Minute), time.Minute)
	})
}

func TestKilledClientsMakeRoomForTheirUserAndLiveOnesStay(t *testing.T) {
	withWorld(t, mcp.Config{Server: cat}, func(t *testing.T, w *world) {
		var others []*bridge
		for range 15 {
			want(t, "a session opened", w.bridge(t, "a", "tools").echoes(), true)
		}
		w.Host("a").Crash()
		w.Host("a").Restart()
		for range 16 {
			b := w.bridge(t, "a", "tools")
			want(t, "a session after the crash opened", b.echoes(), true)
			others = append(others, b)
		}
		if err := w.bridge(t, "a", "tools").wait(); err == nil || !strings.Contains(err.Error(), "16 MCP sessions, which is its limit") {
			t.Errorf("one more than the limit of live sessions: %v", err)
		}
		for _, b := range others {
			want(t, "a live session went on, with no probe in its output", b.echoes(), true)
		}
		want(t, "servers", w.running.Load(), 16)
	})
}

func TestAClientThatKnowsNoProbesIsSentNoneAndIsJudgedByItsRenewals(t *testing.T) {
	withWorld(t, mcp.Config{Server: cat, Sessions: 1}, func(t *testing.T, w *world) {
		output := make(chan []byte)
		go func() {
			_, err := w.Host("a").Node().Call(t.Context(), "b", "tools", nil, node.Meta(map[string]string{"mcp": "open"}))
			e, _ := errors.AsType[*node.Error](err)
			output <- e.Partial
		}()
		time.Sleep(29 * time.Second)
		want(t, "a second session before a renewal was due", w.bridge(t, "a", "tools").echoes(), false)
		time.Sleep(10 * time.Second)
		want(t, "a second session after one was missed", w.bridge(t, "a", "tools").echoes(), true)
		want(t, "lines, the greeting included", strings.Count(string(<-output), "\n"), 1)
	})
}
