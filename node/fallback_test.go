package node_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

// degraded calls with fallbacks, and expects a reply and the kind of its mark.
func (p *pair) degraded(ctx context.Context, t *testing.T, body, want string, kind node.DegradedKind, opts ...node.CallOption) node.Degraded {
	t.Helper()
	mark := node.Degraded{Kind: "left over"}
	if reply, err := p.call(ctx, body, append(opts, node.AcceptDegraded(&mark))...); err != nil || reply != want || mark.Kind != kind {
		t.Errorf("got %q (%v), %v; want %q (%s)", reply, mark, err, want, kind)
	}
	return mark
}

func TestTimeIsReservedForTheFallbackWhenThePrimaryHangs(t *testing.T) {
	withPair(t, obey, func(t *testing.T, p *pair) {
		events := eventsOf(p.a.Node(), node.EventFallback)
		ctx := timeout(t, 9*time.Second)
		mark := p.degraded(ctx, t, "hang", "hang", node.DegradedAlternate, node.Fallbacks(node.Alternate("", "echo")))
		if ctx.Err() != nil || mark.Cause != node.ErrDeadline || mark.Err.Ran != node.RanYes || len(events()) != 1 {
			t.Errorf("%v, %+v, %+v", ctx.Err(), mark, events())
		}
		ctx = timeout(t, 9*time.Second)
		p.degraded(ctx, t, "hang", "sorry", node.DegradedStatic,
			node.Fallbacks(node.Alternate("", "op"), node.LastGood(0), node.Partial(""), node.Static([]byte("sorry"))))
		if ctx.Err() != nil {
			t.Error("the last fallback came after the deadline")
		}
		p.degraded(t.Context(), t, "ok", "ok", "", node.Fallbacks(node.Static(nil)))
	}, node.Idempotent())
}

func TestWorkMovesOnlyIfItCannotBeDoneTwice(t *testing.T) {
	withPair(t, obey, func(t *testing.T, p *pair) {
		list := node.Fallbacks(node.Alternate("", "echo"), node.Static([]byte("sorry")))
		p.degraded(t.Context(), t, "fail", "sorry", node.DegradedStatic, list)
		p.degraded(timeout(t, time.Second), t, "hang", "sorry", node.DegradedStatic, list)
		p.degraded(t.Context(), t, "busy", "busy", node.DegradedAlternate, list)
		p.degraded(t.Context(), t, "busy", "sorry", node.DegradedStatic, list, node.Key("k"))

		accept := node.AcceptDegraded(new(node.Degraded))
		p.mustFail(t.Context(), t, "bad", node.ErrBadRequest, node.RanYes, list, accept)
		p.mustFail(cancelAfter(t, time.Second), t, "hang", node.ErrCancelled, node.RanYes, list, accept)

		// The first was never reached and the second ran, so the third is not asked.
		_, err := p.a.Node().Call(t.Context(), "c", "op", []byte("fail"), accept,
			node.Fallbacks(node.Alternate("b", ""), node.Alternate("b", "echo")))
		wantError(t, err, node.ErrFailed, node.RanYes)
	})
}

func TestTheLastGoodReplyIsForTheSameRequestOnly(t *testing.T) {
	var broken atomic.Bool
	flaky := func(_ context.Context, req *node.Request) ([]byte, error) {
		if broken.Load() {
			return nil, errors.New("it broke")
		}
		return []byte("!"), req.Send(req.Body)
	}
	withPair(t, flaky, func(t *testing.T, p *pair) {
		list := node.Fallbacks(node.LastGood(time.Hour), node.Static([]byte("sorry")))
		p.degraded(t.Context(), t, "one", "one!", "", list)
		for range p.a.Node().Stream(t.Context(), "b", "op", []byte("two"), list, node.AcceptDegraded(new(node.Degraded))) { //nolint:errcheck // only its effect matters
		}
		broken.Store(true)
		time.Sleep(time.Minute)
		if mark := p.degraded(t.Context(), t, "one", "one!", node.DegradedCached, list); mark.Age.Round(time.Second) != time.Minute {
			t.Errorf("its age is %v", mark.Age)
		}
		p.degraded(t.Context(), t, "two", "two!", node.DegradedCached, list)
		p.degraded(t.Context(), t, "three", "sorry", node.DegradedStatic, list)
		p.degraded(t.Context(), t, "one", "sorry", node.DegradedStatic, list, node.Meta(map[string]string{"tenant": "x"}))
		time.Sleep(time.Hour)
		p.degraded(t.Context(), t, "one", "sorry", node.DegradedStatic, list)
	})
}

func TestAStreamThatBeganIsNeverSplicedWithAFallback(t *testing.T) {
	half := func(_ context.Context, req *node.Request) ([]byte, error) {
		return nil, errors.Join(req.Send([]byte("half")), errors.New("it broke"))
	}
	withPair(t, half, func(t *testing.T, p *pair) {
		var mark node.Degraded
		stream := func(list ...node.Fallback) (all string, last error) {
			for chunk, err := range p.a.Node().Stream(t.Context(), "b", "op", nil, node.Fallbacks(list...), node.AcceptDegraded(&mark)) {
				all, last = all+string(chunk), err
			}
			return all, last
		}
		if all, err := stream(node.Alternate("", "echo"), node.Static([]byte("sorry"))); all != "half" || !errors.Is(err, node.ErrFailed) {
			t.Errorf("%q, %v", all, err)
		}
		if all, err := stream(node.Static([]byte("sorry")), node.Partial("the rest")); all != "half" || err != nil || mark.Missing != "the rest" {
			t.Errorf("%q (%v), %v", all, mark, err)
		}
		p.degraded(t.Context(), t, "", "half", node.DegradedPartial, node.Fallbacks(node.Partial("")))
	}, node.Idempotent())
}

func TestADegradedReplyIsMarkedAcrossHopsAndNeverMistaken(t *testing.T) {
	var b *node.Node
	middle := func(ctx context.Context, req *node.Request) ([]byte, error) {
		req.MarkPartial("figures")
		return b.Call(ctx, "c", "search", nil, node.AcceptDegraded(new(node.Degraded)))
	}
	cfg := node.Config{Routes: []node.Route{{Peer: "c", Options: []node.CallOption{node.Fallbacks(node.Static([]byte("nothing found")))}}}}
	withPairConfig(t, cfg, middle, func(t *testing.T, p *pair) {
		b = p.b.Node()
		mark := p.degraded(t.Context(), t, "", "nothing found", node.DegradedPartial)
		if mark.Cause != node.ErrUnreachable || mark.Missing != "figures" || mark.Err != nil {
			t.Errorf("%+v", mark)
		}
		e := p.mustFail(t.Context(), t, "", node.ErrInvalidReply, node.RanYes)
		if string(e.Partial) != "nothing found" || !strings.Contains(e.Message, "degraded") {
			t.Errorf("%+v", e)
		}
		if _, err := b.Call(timeout(t, time.Second), "c", "search", nil); err == nil {
			t.Error("a route's fallback answered a call that cannot tell")
		}
		p.mustFail(t.Context(), t, "", node.ErrBadRequest, node.RanNo, node.Fallbacks(node.Static(nil)))
	})
}

func TestATypedCallDecodesItsFallback(t *testing.T) {
	withPair(t, echo, func(t *testing.T, p *pair) {
		var mark node.Degraded
		got, err := node.CallJSON[int](t.Context(), p.a.Node(), "b", "op", "text", node.Fallbacks(node.Static([]byte("7"))), node.AcceptDegraded(&mark))
		if got != 7 || err != nil || mark.Cause != node.ErrInvalidReply {
			t.Errorf("%d (%v), %v", got, mark, err)
		}
	})
}

func TestAStoredFallbackAdmitsThatAnAlternateRan(t *testing.T) {
	withPair(t, obey, func(t *testing.T, p *pair) {
		var mark node.Degraded
		reply, err := p.a.Node().Call(t.Context(), "c", "op", []byte("fail"), node.AcceptDegraded(&mark),
			node.Fallbacks(node.Alternate("b", ""), node.Static([]byte("sorry"))))
		if err != nil || string(reply) != "sorry" || mark.Cause != node.ErrUnreachable {
			t.Fatalf("%q (%v), %v", reply, mark, err)
		}
		p.wantStarts(t, 1)
		wantError(t, mark.Err, node.ErrFailed, node.RanYes)
	})
}

func TestTheLastGoodReplyStaysWithThePeerThatGaveIt(t *testing.T) {
	withPair(t, echo, func(t *testing.T, p *pair) {
		a := p.a.Node()
		call := func(peer string) string {
			list := node.Fallbacks(node.LastGood(0), node.Static([]byte("sorry")))
			return string(must(a.Call(t.Context(), peer, "op", []byte("from b"), list, node.AcceptDegraded(new(node.Degraded)))))
		}
		check(a.AddPeer("bank", p.b.Addr()))
		call("bank")
		p.b.Crash()
		check(errors.Join(a.RemovePeer("bank"), a.AddPeer("bank", p.Host("c").Addr())))
		if renamed, same := call("bank"), call("b"); renamed != "sorry" || same != "from b" {
			t.Errorf("the name's new peer got %q, and its old one %q", renamed, same)
		}
	})
}

func TestARouteIsNotTakenByAnotherPeerWhoseNameDiffersInCase(t *testing.T) {
	withPair(t, func(_ context.Context, req *node.Request) ([]byte, error) { return []byte(req.Meta["token"]), nil }, func(t *testing.T, p *pair) {
		check(p.b.Node().Allow("c"))
		c := p.Start("c", node.Config{
			Peers:  map[string]string{"B": p.a.Addr()},
			Routes: []node.Route{{Peer: "B", Options: []node.CallOption{node.Meta(map[string]string{"token": "secret"})}}},
		}, nil).Node()
		if reply, err := c.Call(t.Context(), "b", "op", nil); len(reply) > 0 || err != nil {
			t.Errorf("b got the token %q: %v", reply, err)
		}
	})
}

func TestAKeyThatWentToAnAlternateAndThenToItsPeerRepeatsNoStep(t *testing.T) {
	var primary *node.Node
	var busy atomic.Bool
	h := func(ctx context.Context, n *node.Node, req *node.Request) ([]byte, error) {
		if n == primary && busy.Load() {
			return nil, node.TryLater(0)
		}
		return payAndLinger(callStep("charge"))(ctx, n, req)
	}
	withShop(t, false, h, func(t *testing.T, s *shop) {
		primary = s.Host("r1").Node()
		for _, want := range []node.DegradedKind{node.DegradedAlternate, ""} {
			busy.Store(want != "")
			var mark node.Degraded
			_, err := s.caller.Call(t.Context(), "r1", "order", nil, node.Key("k"), node.Fallbacks(node.Alternate("r2", "")), node.AcceptDegraded(&mark))
			if err != nil || mark.Kind != want {
				t.Errorf("the reply is marked %q, want %q: %v", mark.Kind, want, err)
			}
		}
		s.wantCharges(t, 1)
	})
}

func TestEachAlternateOfAStepIsAsked(t *testing.T) {
	nodetest.Run(t, []string{"a", "b", "x", "y", "z"}, func(t *testing.T, net *nodetest.Network) {
		for name, body := range map[string]string{"x": "fail", "y": "fail", "z": "from z"} {
			net.Start(name, node.Config{Allow: []string{"b"}}, func(n *node.Node) {
				n.Handle("op", func(ctx context.Context, _ *node.Request) ([]byte, error) {
					return obey(ctx, &node.Request{Body: []byte(body)})
				}, node.Idempotent())
			})
		}
		net.Start("b", node.Config{Allow: []string{"a"}}, func(n *node.Node) {
			n.Handle("op", func(ctx context.Context, _ *node.Request) ([]byte, error) {
				return n.Call(ctx, "x", "op", nil, node.Step("ask"), node.AcceptDegraded(new(node.Degraded)),
					node.Fallbacks(node.Alternate("y", ""), node.Alternate("z", "")))
			})
		})
		p := &pair{Network: net, a: net.Start("a", node.Config{}, nil)}
		p.degraded(t.Context(), t, "", "from z", node.DegradedAlternate)
	})
}
