package node_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

// pair is a caller, a, and a receiver, b, that allows it.
type pair struct {
	*nodetest.Network
	a, b *nodetest.Host
	// starts counts the starts of b's operation "op".
	starts atomic.Int64
}

// withPair runs test with h as b's operation "op".
func withPair(t *testing.T, h node.Handler, test func(*testing.T, *pair), opts ...node.OpOption) {
	t.Helper()
	withPairConfig(t, node.Config{}, h, test, opts...)
}

func withPairConfig(t *testing.T, cfg node.Config, h node.Handler, test func(*testing.T, *pair), opts ...node.OpOption) {
	t.Helper()
	nodetest.Run(t, []string{"a", "b", "c"}, func(t *testing.T, net *nodetest.Network) {
		p := &pair{Network: net}
		cfg.Allow = append(cfg.Allow, "a")
		p.a = net.Start("a", node.Config{}, nil)
		p.b = net.Start("b", cfg, func(n *node.Node) {
			n.Handle("echo", echo)
			n.Handle("op", func(ctx context.Context, req *node.Request) ([]byte, error) {
				p.starts.Add(1)
				return h(ctx, req)
			}, opts...)
		})
		test(t, p)
	})
}

func (p *pair) call(ctx context.Context, body string, opts ...node.CallOption) (string, error) {
	reply, err := p.a.Node().Call(ctx, "b", "op", []byte(body), opts...)
	return string(reply), err
}

// mustCall expects the reply to be the body.
func (p *pair) mustCall(t *testing.T, body string, opts ...node.CallOption) {
	t.Helper()
	if reply, err := p.call(t.Context(), body, opts...); err != nil || reply != body {
		t.Errorf("call(%.40q) = %.40q, %v", body, reply, err)
	}
}

func (p *pair) wantStarts(t *testing.T, want int64) {
	t.Helper()
	if got := p.starts.Load(); got != want {
		t.Errorf("the handler started %d times, want %d", got, want)
	}
}

func (p *pair) wantServing(t *testing.T) {
	t.Helper()
	if reply, err := p.a.Node().Call(t.Context(), "b", "echo", []byte("still here")); err != nil || string(reply) != "still here" {
		t.Errorf("echo = %q, %v", reply, err)
	}
}

func echo(_ context.Context, req *node.Request) ([]byte, error) { return req.Body, nil }

// slowEcho is silent for d.
func slowEcho(d time.Duration) node.Handler {
	return func(ctx context.Context, req *node.Request) ([]byte, error) {
		select {
		case <-time.After(d):
			return req.Body, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func wantError(t *testing.T, err error, code node.Code, ran node.Ran) *node.Error {
	t.Helper()
	e, ok := errors.AsType[*node.Error](err)
	if !ok || !errors.Is(err, code) || e.Ran != ran {
		t.Errorf("got %v, want %s with ran: %s", err, code, ran)
		return &node.Error{}
	}
	return e
}

// ranOf is empty unless err is a call's.
func ranOf(err error) node.Ran {
	if e, ok := errors.AsType[*node.Error](err); ok {
		return e.Ran
	}
	return ""
}

// together runs n calls of f at once, and waits for them.
func together(n int, f func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { f(i) })
	}
	wg.Wait()
}

// meanwhile runs f after d, and holds the test open until it is done.
func meanwhile(t *testing.T, d time.Duration, f func()) {
	done := make(chan struct{})
	time.AfterFunc(d, func() { defer close(done); f() })
	t.Cleanup(func() { <-done })
}

func timeout(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func cancelAfter(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(d, cancel)
	return ctx
}
