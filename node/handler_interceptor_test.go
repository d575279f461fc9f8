package node_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/protocol"
)

func ExampleHandlerInterceptor() {
	ctx := context.Background()
	requireTenant := func(ctx context.Context, req *node.Request, next node.Handler) ([]byte, error) {
		if req.Meta["tenant"] == "" {
			return nil, node.BadRequest(errors.New("name a tenant"))
		}
		fmt.Println(req.Op, "for", req.Meta["tenant"])
		return next(ctx, req)
	}

	shop, err := node.New(node.Config{})
	check(err)
	check(shop.Start(ctx))
	defer shop.Close()
	bank, err := node.New(node.Config{
		Listen: []string{"127.0.0.1:0"}, Allow: []string{shop.ID()},
		HandlerInterceptors: []node.HandlerInterceptor{requireTenant},
	})
	check(err)
	bank.Handle("balance", func(context.Context, *node.Request) ([]byte, error) { return []byte("10 EUR"), nil })
	check(bank.Start(ctx))
	defer bank.Close()

	reply, err := shop.Call(ctx, bank.Addrs()[0], "balance", nil, node.Meta(map[string]string{"tenant": "acme"}))
	fmt.Println(string(reply), err)
	_, err = shop.Call(ctx, bank.Addrs()[0], "balance", nil)
	fmt.Println(errors.Is(err, node.ErrBadRequest))
	// Output:
	// balance for acme
	// 10 EUR <nil>
	// true
}

// bracketing is a Config whose interceptors each put their name around the reply.
func bracketing(names ...string) (cfg node.Config) {
	for _, name := range names {
		cfg.HandlerInterceptors = append(cfg.HandlerInterceptors, func(ctx context.Context, req *node.Request, next node.Handler) ([]byte, error) {
			reply, err := next(ctx, req)
			return fmt.Appendf(nil, "%s(%s)", name, reply), err
		})
	}
	return cfg
}

func TestHandlerInterceptorsRunOutermostFirstAndOncePerStart(t *testing.T) {
	withPairConfig(t, bracketing("outer", "inner"), echo, func(t *testing.T, p *pair) {
		for range 2 {
			if reply, err := p.call(t.Context(), "x", node.Key("k")); reply != "outer(inner(x))" {
				t.Errorf("got %q, %v", reply, err)
			}
		}
		p.wantStarts(t, 1)
	})
}

func TestHandlerInterceptorsSkipReservedOperations(t *testing.T) {
	withPairConfig(t, bracketing("outer"), echo, func(t *testing.T, p *pair) {
		b := p.b.Node()
		b.Handle(node.OpEcho, echo)
		if reply, err := p.a.Node().Call(t.Context(), "b", node.OpEcho, []byte("x")); string(reply) != "x" {
			t.Errorf("got %q, %v", reply, err)
		}
		ticket := must(b.Invite(node.Invitation{Name: "guest"}))
		if joined, err := p.Start("c", node.Config{}, nil).Node().Join(t.Context(), ticket.Text, node.JoinOptions{}); joined.As != "guest" {
			t.Errorf("it joined as %q, %v", joined.As, err)
		}
	})
}

func TestHandlerInterceptorsDoNotHideSpeaks(t *testing.T) {
	withPairConfig(t, bracketing("outer"), echo, func(t *testing.T, p *pair) {
		p.b.Node().Handle("tools", node.Speaks("mcp", echo))
		mcp := node.Meta(map[string]string{protocol.MetaProtocol: "mcp"})
		if reply, err := p.a.Node().Call(t.Context(), "b", "tools", []byte("x"), mcp); string(reply) != "outer(x)" {
			t.Errorf("got %q, %v", reply, err)
		}
		_, err := p.call(t.Context(), "x", mcp)
		wantError(t, err, node.ErrBadRequest, node.RanNo)
	})
}

func TestAPanicInAHandlerInterceptorIsTheHandlers(t *testing.T) {
	cfg := node.Config{HandlerInterceptors: []node.HandlerInterceptor{func(ctx context.Context, req *node.Request, next node.Handler) ([]byte, error) {
		if req.Op == "op" {
			panic("a bug")
		}
		return next(ctx, req)
	}}}
	withPairConfig(t, cfg, echo, func(t *testing.T, p *pair) {
		_, err := p.call(t.Context(), "x")
		wantError(t, err, node.ErrPanic, node.RanYes)
		p.wantStarts(t, 0)
		p.wantServing(t)
	})
}
