package node_test

import (
	"context"
	"errors"
	"testing"

	"github.com/wilco-p2p/wilco/node"
)

func TestAFailureIsPassedOnThroughAHandoff(t *testing.T) {
	var middle *node.Node
	h := func(_ context.Context, req *node.Request) ([]byte, error) {
		ctx, release, err := middle.Inherit(req.Handoff())
		check(err)
		defer release()
		_, _ = middle.Call(ctx, "c", "op", req.Body)
		return nil, errors.New("502 Bad Gateway")
	}
	withPair(t, h, func(t *testing.T, p *pair) {
		middle = p.b.Node()
		p.Start("c", node.Config{Allow: []string{"b"}}, func(n *node.Node) { n.Handle("op", obey) })
		p.trip(t)
		if e := p.mustFail(t.Context(), t, "fail", node.ErrFailed, node.RanYes); e.Origin == nil {
			t.Error("the failure has no origin")
		}
	})
}

func TestTheHandoffOfAnEarlierRunMakesNoCallsForALaterOne(t *testing.T) {
	var b *node.Node
	var first string
	h := func(_ context.Context, req *node.Request) ([]byte, error) {
		if !req.Again {
			first = req.Handoff()
			return nil, node.Crashed(errors.New("killed"))
		}
		ctx, release, err := b.Inherit(first)
		check(err)
		defer release()
		if ctx.Err() == nil {
			t.Error("what is left of the first run can make calls for the second")
		}
		return req.Body, nil
	}
	withPair(t, h, func(t *testing.T, p *pair) {
		b = p.b.Node()
		p.mustCall(t, "x")
	}, node.Idempotent())
}
