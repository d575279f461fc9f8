package node_test

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"slices"
	"strings"
	"testing"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

// withInterceptors runs test on a caller that has them, and whose peer "b" serves "op".
func withInterceptors(t *testing.T, test func(*testing.T, *node.Node), interceptors ...node.CallInterceptor) {
	t.Helper()
	nodetest.Run(t, []string{"a", "b"}, func(t *testing.T, net *nodetest.Network) {
		net.Start("b", node.Config{Allow: []string{"a"}}, func(n *node.Node) {
			n.Handle("op", func(_ context.Context, req *node.Request) ([]byte, error) {
				return fmt.Appendf(nil, "%q", fmt.Sprint(req.Meta)), nil
			})
		})
		test(t, net.Start("a", node.Config{CallInterceptors: interceptors}, nil).Node())
	})
}

func TestCallInterceptorsSeeEveryKindOfCallInOrder(t *testing.T) {
	sign := func(name string) node.CallInterceptor {
		return func(ctx context.Context, call *node.Call, next func(context.Context) error) error {
			call.Meta["by"] += name
			return next(ctx)
		}
	}
	withInterceptors(t, func(t *testing.T, a *node.Node) {
		ctx, own := t.Context(), token("own")
		called, _ := a.Call(ctx, "b", "op", nil, own)
		typed, _ := node.CallJSON[string](ctx, a, "b", "op", nil, own)
		id, _ := a.Send(ctx, "b", "op", nil, own)
		sent, _ := a.Result(ctx, node.Query{ID: id, Wait: true})
		replies := []string{string(called), typed, string(sent.Reply)}
		for chunk, err := range a.Stream(ctx, "b", "op", nil, own) {
			check(err)
			replies = append(replies, string(chunk))
		}
		for _, reply := range replies {
			if strings.Trim(reply, `"`) != "map[by:12 token:own]" || len(replies) != 4 {
				t.Errorf("one of %d handlers got the metadata %s", len(replies), reply)
			}
		}
	}, sign("1"), sign("2"))
}

func TestACallInterceptorCannotMisreportWhatRan(t *testing.T) {
	errOwn := errors.New("the interceptor's own")
	type next = func(context.Context) error
	for name, c := range map[string]struct {
		intercept func(context.Context, next) error
		op        string
		opts      []node.CallOption
		code      node.Code
		ran       node.Ran
		unwraps   bool
	}{
		"it refuses":         {func(context.Context, next) error { return errOwn }, "op", nil, node.ErrBadRequest, node.RanNo, true},
		"it refuses a key":   {func(context.Context, next) error { return errOwn }, "op", []node.CallOption{node.Key("k")}, node.ErrBadRequest, node.RanUnknown, true},
		"it does nothing":    {func(context.Context, next) error { return nil }, "op", nil, node.ErrBadRequest, node.RanNo, false},
		"it hides a failure": {func(ctx context.Context, n next) error { _ = n(ctx); return nil }, "other", nil, node.ErrUnknownOp, node.RanNo, false},
		"it fails a success": {func(ctx context.Context, n next) error { return errors.Join(n(ctx), errOwn) }, "op", nil, node.ErrInvalidReply, node.RanUnknown, true},
	} {
		t.Run(name, func(t *testing.T) {
			withInterceptors(t, func(t *testing.T, a *node.Node) {
				reply, err := a.Call(t.Context(), "b", c.op, nil, c.opts...)
				if wantError(t, err, c.code, c.ran); reply != nil || errors.Is(err, errOwn) != c.unwraps {
					t.Errorf("got %q, %v", reply, err)
				}
				for _, err = range a.Stream(t.Context(), "b", c.op, nil, c.opts...) { //nolint:revive // The last pair is wanted.
				}
				wantError(t, err, c.code, c.ran)
			}, func(ctx context.Context, _ *node.Call, n next) error { return c.intercept(ctx, n) })
		})
	}
}

func countTo(_ context.Context, _ *node.Request, last int) iter.Seq2[int, error] {
	return func(yield func(int, error) bool) {
		for i := 1; i <= last; i++ {
			if !yield(i, nil) {
				return
			}
		}
		if last == 2 {
			yield(0, errors.New("two is too few"))
		}
	}
}

func TestATypedStreamYieldsItsValuesAndThenItsFailure(t *testing.T) {
	chunked := func(_ context.Context, req *node.Request) ([]byte, error) {
		for chunk := range strings.SplitSeq(strings.Trim(string(req.Body), `"`), "|") {
			if chunk == "fail" {
				return nil, errors.New("cut short")
			}
			if err := req.Send([]byte(chunk)); err != nil {
				return nil, err
			}
		}
		return nil, nil
	}
	withPair(t, chunked, func(t *testing.T, p *pair) {
		node.HandleStreamJSON(p.b.Node(), "json", countTo)
		node.HandleStreamCBOR(p.b.Node(), "cbor", countTo)
		ctx, a := t.Context(), p.a.Node()
		whole := node.Check(func([]byte) error { return nil })
		for name, c := range map[string]struct {
			stream iter.Seq2[int, error]
			values []int
			code   node.Code
		}{
			"JSON":              {node.StreamJSON[int](ctx, a, "b", "json", 3), []int{1, 2, 3}, ""},
			"CBOR":              {node.StreamCBOR[int](ctx, a, "b", "cbor", 3), []int{1, 2, 3}, ""},
			"none":              {node.StreamJSON[int](ctx, a, "b", "json", 0), nil, ""},
			"in one chunk":      {node.StreamCBOR[int](ctx, a, "b", "cbor", 3, whole), []int{1, 2, 3}, ""},
			"cut anywhere":      {node.StreamJSON[int](ctx, a, "b", "op", "1|2 3|4"), []int{12, 34}, ""},
			"a failed handler":  {node.StreamJSON[int](ctx, a, "b", "json", 2), []int{1, 2}, node.ErrFailed},
			"a value cut short": {node.StreamJSON[int](ctx, a, "b", "op", "1 |2|fail"), []int{1}, node.ErrFailed},
			"a wrong value":     {node.StreamJSON[int](ctx, a, "b", "op", "1 |true"), []int{1}, node.ErrInvalidReply},
			"half a value":      {node.StreamJSON[int](ctx, a, "b", "op", "1 |["), []int{1}, node.ErrInvalidReply},
		} {
			var values []int
			var failure error
			for value, err := range c.stream {
				if failure = err; err == nil {
					values = append(values, value)
				}
			}
			if !slices.Equal(values, c.values) || c.code == "" && failure != nil {
				t.Errorf("%s: got %v, %v", name, values, failure)
			}
			if c.code != "" && wantError(t, failure, c.code, node.RanYes).ID.IsZero() {
				t.Errorf("%s: the error names no request", name)
			}
		}
		if reply, _ := a.Call(ctx, "b", "json", []byte("3")); string(reply) != "1\n2\n3\n" {
			t.Errorf("as a whole the reply is %q", reply)
		}
	})
}

func TestAnIdentityGivenInMemoryIsTheNodesAndIsNotStored(t *testing.T) {
	_, key, _ := ed25519.GenerateKey(nil)
	var ids []string
	for _, dir := range []string{"", t.TempDir()} {
		cfg := node.Config{Dir: dir, Identity: key, Ledger: dedup.NewMemory(dedup.Options{})}
		n := must(node.New(cfg))
		ids = append(ids, n.ID())
		check(n.Close())
		if dir != "" && must(node.Identify(dir)) == n.ID() || cfg.IdentityFile() != "" {
			t.Error("the key is in a file")
		}
	}
	if ids[0] != ids[1] {
		t.Errorf("one key made the nodes %v", ids)
	}
}

func TestAnErrorUnwrapsToItsLocalCause(t *testing.T) {
	withPair(t, echo, func(t *testing.T, p *pair) {
		_, err := p.call(t.Context(), "", node.Check(func([]byte) error { return fs.ErrInvalid }))
		if wantError(t, err, node.ErrInvalidReply, node.RanYes); !errors.Is(err, fs.ErrInvalid) {
			t.Errorf("%v does not unwrap to its check's error", err)
		}
	})
}

func ExampleCallInterceptor() {
	logged := func(ctx context.Context, call *node.Call, next func(context.Context) error) error {
		call.Meta["tenant"] = "acme"
		err := next(ctx)
		fmt.Println("called", call.Op, err)
		return err
	}
	n, stop := servingWith(node.Config{CallInterceptors: []node.CallInterceptor{logged}}, func(agent *node.Node) {
		agent.Handle("whose", func(_ context.Context, req *node.Request) ([]byte, error) { return []byte(req.Meta["tenant"]), nil })
	})
	defer stop()
	fmt.Println(string(must(n.Call(context.Background(), "agent", "whose", nil))))
	// Output:
	// called whose <nil>
	// acme
}

func ExampleStreamJSON() {
	ctx := context.Background()
	n, stop := serving(func(agent *node.Node) { node.HandleStreamJSON(agent, "count", countTo) })
	defer stop()
	for number, err := range node.StreamJSON[int](ctx, n, "agent", "count", 3) {
		check(err)
		fmt.Println(number)
	}
	// Output:
	// 1
	// 2
	// 3
}
