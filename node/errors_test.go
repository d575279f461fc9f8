package node_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

func TestEachMistakeGetsItsOwnErrorAtOnce(t *testing.T) {
	crash := func(_ context.Context, req *node.Request) ([]byte, error) {
		switch string(req.Body) {
		case "goexit":
			runtime.Goexit()
		case "huge":
			return make([]byte, 2<<20), nil
		}
		panic("secret")
	}
	cfg := node.Config{Limits: node.Limits{Body: 1 << 20}, Logger: slog.New(slog.DiscardHandler)}
	withPairConfig(t, cfg, crash, func(t *testing.T, p *pair) {
		a, stranger := p.a.Node(), p.Start("c", node.Config{}, nil).Node()
		_, where, _ := strings.Cut(p.b.Addr(), "@")
		nobody, err := node.Identify(t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		for name, c := range map[string]struct {
			from           *node.Node
			peer, op, body string
			opts           []node.CallOption
			code           node.Code
			ran            node.Ran
		}{
			"panic":             {a, "b", "op", "", nil, node.ErrPanic, node.RanYes},
			"goexit":            {a, "b", "op", "goexit", nil, node.ErrPanic, node.RanYes},
			"large reply":       {a, "b", "op", "huge", nil, node.ErrTooLarge, node.RanYes},
			"large request":     {a, "b", "op", strings.Repeat("x", 2<<20), nil, node.ErrTooLarge, node.RanNo},
			"stranger":          {stranger, "b", "echo", "", nil, node.ErrDenied, node.RanNo},
			"stranger's key":    {stranger, "b", "echo", "", []node.CallOption{node.Key("k")}, node.ErrDenied, node.RanNo},
			"stranger's bulk":   {stranger, "b", "echo", strings.Repeat("x", 200<<10), nil, node.ErrDenied, node.RanNo},
			"unknown operation": {a, "b", "nope", "", nil, node.ErrUnknownOp, node.RanNo},
			"another identity":  {a, nobody + "@" + where, "echo", "", nil, node.ErrWrongPeer, node.RanNo},
			"unknown name":      {a, "z", "echo", "", nil, node.ErrBadRequest, node.RanNo},
			"bad name":          {a, "b", "two words", "", nil, node.ErrBadRequest, node.RanNo},
			"stray step":        {a, "b", "echo", "", []node.CallOption{node.Step("s")}, node.ErrBadRequest, node.RanNo},
			"empty key":         {a, "b", "echo", "", []node.CallOption{node.Key("")}, node.ErrBadRequest, node.RanNo},
		} {
			began := time.Now()
			_, err := c.from.Call(t.Context(), c.peer, c.op, []byte(c.body), c.opts...)
			e := wantError(t, err, c.code, c.ran)
			if e.Attempts > 1 || time.Since(began) > 200*time.Millisecond || strings.Contains(e.Message, "secret") {
				t.Errorf("%s: %v, after %d attempts and %v", name, err, e.Attempts, time.Since(began))
			}
			p.wantServing(t)
		}
	})
}

func TestPeersTextCannotReachATerminal(t *testing.T) {
	rude := func(context.Context, *node.Request) ([]byte, error) {
		return nil, errors.New("\x1b[2J\xff" + strings.Repeat("long", 1<<20))
	}
	withPair(t, rude, func(t *testing.T, p *pair) {
		_, err := p.call(t.Context(), "")
		if text := wantError(t, err, node.ErrFailed, node.RanYes).Error(); strings.Contains(text, "\x1b") || len(text) > 5000 {
			t.Errorf("the error reads %.80q, and has %d bytes", text, len(text))
		}
	})
}

func TestDownstreamRefusalIsRanYesAndNamedOnlyToInspectors(t *testing.T) {
	nodetest.Run(t, []string{"a", "b", "hidden"}, func(t *testing.T, net *nodetest.Network) {
		net.Start("hidden", node.Config{}, nil)
		b := net.Start("b", node.Config{Allow: []string{"a"}}, func(n *node.Node) {
			n.Handle("op", func(ctx context.Context, _ *node.Request) ([]byte, error) {
				_, err := n.Call(ctx, "hidden", "search", nil)
				return nil, fmt.Errorf("researching: %w", err)
			})
		})
		a := net.Start("a", node.Config{}, nil).Node()
		_, err := a.Call(t.Context(), "b", "op", nil)
		e := wantError(t, err, node.ErrFailed, node.RanYes)
		if e.Origin == nil || *e.Origin != (node.Origin{Code: node.ErrDenied}) || strings.Contains(e.Message, "hidden") {
			t.Errorf("got %v from %+v", e, e.Origin)
		}
		if err := b.Node().Allow("a", node.OpInspect); err != nil {
			t.Fatal(err)
		}
		_, err = a.Call(t.Context(), "b", "op", nil)
		if e = wantError(t, err, node.ErrFailed, node.RanYes); e.Origin == nil || e.Origin.Peer != "hidden" {
			t.Errorf("got %v from %+v", e, e.Origin)
		}
	})
}

func TestQuotedDownstreamErrorNamesNobody(t *testing.T) {
	nodetest.Run(t, []string{"a", "b", "hidden"}, func(t *testing.T, net *nodetest.Network) {
		net.Start("hidden", node.Config{}, nil)
		net.Start("b", node.Config{Allow: []string{"a"}}, func(n *node.Node) {
			n.Handle("op", func(ctx context.Context, _ *node.Request) ([]byte, error) {
				_, err := n.Call(ctx, "hidden", "search", nil)
				return nil, errors.New("researching: " + err.Error())
			})
		})
		_, err := net.Start("a", node.Config{}, nil).Node().Call(t.Context(), "b", "op", nil)
		if e := wantError(t, err, node.ErrFailed, node.RanYes); e.Message != "researching: a downstream call failed: denied" {
			t.Errorf("the message is %q", e.Message)
		}
	})
}

func TestGrantsArePerOperationAndRevokedOnOpenLinks(t *testing.T) {
	withPairConfig(t, node.Config{Grants: map[string][]string{"c": {"op"}}}, slowEcho(time.Minute), func(t *testing.T, p *pair) {
		c := p.Start("c", node.Config{}, nil).Node()
		if pong, err := c.Ping(t.Context(), "b"); err != nil || !pong.Trusted || len(pong.Ops) != 1 || pong.Ops[0].Name != "op" {
			t.Errorf("got %+v, %v", pong, err)
		}
		_, err := c.Call(t.Context(), "b", "echo", nil)
		wantError(t, err, node.ErrDenied, node.RanNo)
		meanwhile(t, time.Second, func() {
			if err := p.b.Node().Revoke("c"); err != nil {
				t.Error(err)
			}
		})
		_, err = c.Call(t.Context(), "b", "op", nil)
		wantError(t, err, node.ErrCancelled, node.RanYes)
		if pong, err := c.Ping(t.Context(), "b"); err != nil || pong.Trusted || len(pong.Ops) != 0 {
			t.Errorf("after the revoke: %+v, %v", pong, err)
		}
	})
}

func TestRouteAppliesHoweverItsPeersNameIsTyped(t *testing.T) {
	withPairConfig(t, node.Config{Allow: []string{"c"}}, echo, func(t *testing.T, p *pair) {
		never := node.Check(func([]byte) error { return errors.New("not good enough") })
		c := p.Start("c", node.Config{Routes: []node.Route{{Peer: "b", Options: []node.CallOption{never}}}}, nil).Node()
		for _, name := range []string{"b", "B", " b\n"} {
			_, err := c.Call(t.Context(), name, "op", nil)
			wantError(t, err, node.ErrInvalidReply, node.RanYes)
		}
	})
}

func TestTypedBodies(t *testing.T) {
	type sum struct{ A, B int64 }
	add := func(_ context.Context, _ *node.Request, in sum) (int64, error) { return in.A + in.B, nil }
	withPair(t, echo, func(t *testing.T, p *pair) {
		node.HandleJSON(p.b.Node(), "json", add)
		node.HandleCBOR(p.b.Node(), "cbor", add)
		a, in := p.a.Node(), sum{1 << 60, 1}
		if got, err := node.CallJSON[int64](t.Context(), a, "b", "json", in); err != nil || got != 1<<60+1 {
			t.Errorf("JSON: %v, %v", got, err)
		}
		if got, err := node.CallCBOR[int64](t.Context(), a, "b", "cbor", in); err != nil || got != 1<<60+1 {
			t.Errorf("CBOR: %v, %v", got, err)
		}
		_, err := node.CallJSON[int64](t.Context(), a, "b", "json", "not a sum")
		wantError(t, err, node.ErrBadRequest, node.RanYes)
		_, err = node.CallJSON[sum](t.Context(), a, "b", "json", in)
		wantError(t, err, node.ErrInvalidReply, node.RanYes)
	})
}

func TestEveryDownstreamPeerOfAJoinedErrorIsHidden(t *testing.T) {
	var b *node.Node
	fanOut := func(ctx context.Context, _ *node.Request) ([]byte, error) {
		_, first := b.Call(ctx, "c", "secret-1", nil)
		_, second := b.Call(ctx, "c", "secret-2", nil)
		return nil, errors.Join(first, fmt.Errorf("and then: %w", second))
	}
	withPair(t, fanOut, func(t *testing.T, p *pair) {
		b = p.b.Node()
		p.Start("c", node.Config{}, nil)
		_, err := p.call(t.Context(), "")
		if e := wantError(t, err, node.ErrFailed, node.RanYes); strings.Contains(e.Message, "secret") || !strings.Contains(e.Message, "and then") {
			t.Errorf("the message is %q", e.Message)
		}
	})
}

func TestNilPointerAsAnErrorIsAPanicOfItsHandlerAlone(t *testing.T) {
	careless := func(context.Context, *node.Request) ([]byte, error) { return nil, (*node.Error)(nil) }
	withPair(t, careless, func(t *testing.T, p *pair) {
		_, err := p.call(t.Context(), "")
		wantError(t, err, node.ErrPanic, node.RanYes)
		p.wantServing(t)
	})
}

func TestTheCauseOfACallsErrorDoesNotChooseItsHandlersOutcome(t *testing.T) {
	nodetest.Run(t, []string{"a", "b", "c"}, func(t *testing.T, net *nodetest.Network) {
		var starts atomic.Int64
		net.Start("c", node.Config{Allow: []string{"b"}}, func(n *node.Node) {
			n.Handle("op", func(context.Context, *node.Request) ([]byte, error) { starts.Add(1); return nil, nil })
		})
		net.Start("b", node.Config{Allow: []string{"a"}}, func(n *node.Node) {
			n.Handle("op", func(ctx context.Context, _ *node.Request) ([]byte, error) {
				return n.Call(ctx, "c", "op", nil, node.Check(func([]byte) error { return node.TryLater(0) }))
			})
		})
		_, err := net.Start("a", node.Config{}, nil).Node().Call(t.Context(), "b", "op", nil)
		if starts.Load() != 1 {
			t.Errorf("the work was done %d times", starts.Load())
		}
		wantError(t, err, node.ErrFailed, node.RanYes)
	})
}
