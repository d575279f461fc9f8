package mcp_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/bridge/mcp"
)

func TestResourcesPromptsCancelsAndServersRequestsPass(t *testing.T) {
	withWorld(t, mcp.Config{}, func(t *testing.T, w *world) {
		u := w.user(t, "a", "2025-11-25")
		if res, err := u.ReadResource(t.Context(), &sdk.ReadResourceParams{URI: "test:note"}); err != nil || res.Contents[0].Text != "noted" {
			t.Errorf("the resource: %+v, %v", res, err)
		}
		if res, err := u.GetPrompt(t.Context(), &sdk.GetPromptParams{Name: "greet"}); err != nil || res.Description != "a greeting" {
			t.Errorf("the prompt: %+v, %v", res, err)
		}
		want(t, "the answer to the server's request", u.call(t.Context(), "ask", 0), "decline")

		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		u.call(ctx, "work", 100)
		time.Sleep(time.Second)
		want(t, "cancels", w.cancels.Load(), 1)
	})
}

func TestSessionsShareNothing(t *testing.T) {
	withWorld(t, mcp.Config{}, func(t *testing.T, w *world) {
		users := []*user{w.user(t, "a"), w.user(t, "a"), w.user(t, "c")}
		for _, count := range []string{"1", "2"} {
			for _, u := range users {
				want(t, "the count", u.call(t.Context(), "count", 0), count)
			}
		}
		for _, id := range w.sessions() {
			meta := node.Meta(map[string]string{"mcp": "renew", "mcp.session": id})
			_, asA := w.Host("a").Node().Call(t.Context(), "b", "tools", nil, meta)
			_, asC := w.Host("c").Node().Call(t.Context(), "b", "tools", nil, meta)
			if (asA == nil) == (asC == nil) {
				t.Errorf("only its own caller may name a session: %v, %v", asA, asC)
			}
		}
	})
}

func TestToolRunsOnceThroughCutsAndALongOutage(t *testing.T) {
	withWorld(t, mcp.Config{}, func(t *testing.T, w *world) {
		u := w.user(t, "a")
		time.AfterFunc(time.Millisecond, func() { w.Cut("a", "b") })
		time.AfterFunc(2500*time.Millisecond, func() { w.Cut("b", "a") })
		time.AfterFunc(5*time.Second, func() { w.Partition("a", "b") })
		time.AfterFunc(3*time.Minute, func() { w.Heal("a", "b") })
		counted := make(chan string)
		time.AfterFunc(5001*time.Millisecond, func() { counted <- u.call(t.Context(), "count", 0) })

		want(t, "the result", u.call(t.Context(), "work", 20), "done")
		want(t, "a call made in the outage", <-counted, "1")
		want(t, "starts", w.starts.Load(), 1)
		for i := range 20 {
			want(t, "progress", <-u.progress, float64(i))
		}
		want(t, "further progress", len(u.progress), 0)
	})
}

func cat(_ context.Context, _ *node.Request, stdin io.ReadCloser, stdout io.Writer) error {
	_, err := io.Copy(stdout, stdin)
	return err
}

func TestBytesPassUnchangedAndInOrder(t *testing.T) {
	withWorld(t, mcp.Config{Server: cat}, func(t *testing.T, w *world) {
		sent := []byte("{ \"id\":9007199254740993,\"jsonrpc\":\"2.0\",\"method\":\"<x>\",\"params\":[1e400,1.10]}\r\n\n\xff not JSON\n")
		sent = fmt.Appendf(sent, "%q\n", strings.Repeat("large ", 400_000))
		for i := range 5000 {
			sent = fmt.Appendf(sent, "[%d]\n", i)
		}
		sent = append(sent, "no line end"...)
		b := w.bridge(t, "a", "tools")
		go func() { _, _ = b.in.Write(sent); b.in.Close() }()
		time.AfterFunc(20*time.Millisecond, func() { w.Cut("a", "b") })
		if got, _ := io.ReadAll(b); !bytes.Equal(got, sent) || b.wait() != nil {
			t.Errorf("%d of %d bytes came back: %v", len(got), len(sent), b.wait())
		}
	})
}

func TestRepeatedCallReachesTheServerOnce(t *testing.T) {
	withWorld(t, mcp.Config{Server: cat}, func(t *testing.T, w *world) {
		b := w.bridge(t, "a", "tools")
		time.Sleep(time.Second)
		for _, number := range []string{"0", "0", "2", "1"} {
			meta := node.Meta(map[string]string{"mcp": "send", "mcp.session": w.sessions()[0], "mcp.number": number})
			_, err := w.Host("a").Node().Call(t.Context(), "b", "tools", []byte(number+"\n"), meta)
			want(t, "a refusal of "+number, err != nil, number == "2")
		}
		got := make([]byte, 4)
		_, _ = io.ReadFull(b, got)
		want(t, "what the server read", string(got), "0\n1\n")
	})
}

func TestServerThatIsSlowToReadLosesNothing(t *testing.T) {
	slow := func(ctx context.Context, req *node.Request, stdin io.ReadCloser, stdout io.Writer) error {
		time.Sleep(12 * time.Minute)
		return cat(ctx, req, stdin, stdout)
	}
	withWorld(t, mcp.Config{Server: slow}, func(t *testing.T, w *world) {
		b := w.bridge(t, "a", "tools")
		go func() {
			for i := range 4 {
				fmt.Fprintln(b.in, i)
			}
			b.in.Close()
		}()
		got, _ := io.ReadAll(b)
		want(t, "the output", string(got), "0\n1\n2\n3\n")
	})
}

func TestIdleSessionOutlivesItsLeaseAndTheOperationsTimeout(t *testing.T) {
	withWorld(t, mcp.Config{}, func(t *testing.T, w *world) {
		u := w.user(t, "a")
		u.call(t.Context(), "count", 0)
		time.Sleep(25 * time.Minute)
		want(t, "the count", u.call(t.Context(), "count", 0), "2")
	})
}

func TestServerEndsWithItsClient(t *testing.T) {
	chatter := func(ctx context.Context, _ *node.Request, _ io.ReadCloser, stdout io.Writer) error {
		for line := strings.Repeat("x", 64<<10); ctx.Err() == nil; time.Sleep(time.Second) {
			fmt.Fprintln(stdout, line)
		}
		return ctx.Err()
	}
	for name, c := range map[string]struct {
		leave  func(*world, *bridge)
		within time.Duration
	}{
		"closes":     {func(_ *world, b *bridge) { b.in.Close() }, 4 * time.Second},
		"hangs up":   {func(_ *world, b *bridge) { b.Close() }, 3 * time.Second},
		"is revoked": {func(w *world, _ *bridge) { _ = w.Host("b").Node().Revoke("a") }, 2 * time.Second},
		"vanishes":   {func(w *world, _ *bridge) { w.Host("a").Crash() }, time.Minute + 2*time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			withWorld(t, mcp.Config{Server: chatter, Sessions: 1, Lease: time.Minute}, func(t *testing.T, w *world) {
				b := w.bridge(t, "a", "tools")
				go func() { _, _ = io.Copy(io.Discard, b) }()
				time.Sleep(time.Second)
				if err := w.bridge(t, "c", "tools").wait(); err == nil || !strings.Contains(err.Error(), "1 sessions, which is its limit") {
					t.Errorf("a session over the limit: %v", err)
				}
				c.leave(w, b)
				time.Sleep(c.within)
				want(t, "servers", w.running.Load(), 0)
				if _, err := bufio.NewReader(w.bridge(t, "c", "tools")).ReadString('\n'); err != nil {
					t.Errorf("the session's place was not freed: %v", err)
				}
			})
		})
	}
}

func TestLostSessionAnswersWhatWaits(t *testing.T) {
	for name, c := range map[string]struct {
		fault  func(*world)
		within time.Duration
	}{
		"restart": {func(w *world) { w.Host("b").Crash(); w.Host("b").Restart() }, 15 * time.Second},
		"gone":    {func(w *world) { w.Host("b").Crash() }, 6 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			withWorld(t, mcp.Config{}, func(t *testing.T, w *world) {
				u, begun, got := w.user(t, "a"), time.Now(), make(chan string)
				go func() { got <- u.call(t.Context(), "work", 1000) }()
				time.Sleep(time.Second)
				c.fault(w)
				if text := <-got; !strings.Contains(text, "may or may not have run") || time.Since(begun) > c.within {
					t.Errorf("after %v: %s", time.Since(begun), text)
				}
				want(t, "Connect failed", u.bridge.wait() != nil, true)
				want(t, "starts", w.starts.Load(), 1)
			})
		})
	}
}

func TestFallbackDoesNotCountAsDelivery(t *testing.T) {
	withWorld(t, mcp.Config{}, func(t *testing.T, w *world) {
		w.Host("c").Crash()
		w.Start("c", node.Config{Routes: []node.Route{{Options: []node.CallOption{node.Fallbacks(node.Static([]byte("sorry")))}}}}, nil)
		u := w.user(t, "c")
		w.Partition("b", "c")
		ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
		defer cancel()
		if text := u.call(ctx, "count", 0); !strings.Contains(text, "could not be delivered") {
			t.Error(text)
		}
	})
}

func TestShutdownWaitsForToolsAndNotForIdleSessions(t *testing.T) {
	withWorld(t, mcp.Config{}, func(t *testing.T, w *world) {
		u, idle, stopped := w.user(t, "a"), w.user(t, "c"), make(chan error)
		time.AfterFunc(time.Second, func() { stopped <- w.Host("b").Node().Shutdown(t.Context()) })
		want(t, "the result", u.call(t.Context(), "work", 10), "done")
		want(t, "Shutdown", <-stopped, nil)
		want(t, "the idle session was told", idle.bridge.wait() != nil, true)
	})
}

func TestMistakesAreNamed(t *testing.T) {
	withWorld(t, mcp.Config{Server: cat}, func(t *testing.T, w *world) {
		if err := w.bridge(t, "a", "plain").wait(); err == nil || !strings.Contains(err.Error(), `is an ordinary operation, and does not speak "mcp"`) {
			t.Errorf("another kind of operation: %v", err)
		}
		if err := w.bridge(t, "a", "absent").wait(); !errors.Is(err, node.ErrUnknownOp) {
			t.Errorf("no operation: %v", err)
		}
		if reply, err := w.Host("a").Node().Call(t.Context(), "b", "tools", []byte("hello")); !bytes.Contains(reply, []byte("wilco mcp PEER tools")) {
			t.Errorf("a plain call: %q, %v", reply, err)
		}
		b := w.bridge(t, "a", "tools")
		_, _ = b.in.Write(make([]byte, mcp.MaxMessage+1))
		if err := b.wait(); err == nil || !strings.Contains(err.Error(), "over the limit") {
			t.Errorf("an endless message: %v", err)
		}
	})
}
