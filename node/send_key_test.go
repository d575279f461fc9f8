package node_test

import (
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
)

func TestAnOldRefusalOfAKeyedSendIsNotReportedAsRanNo(t *testing.T) {
	withPair(t, echo, func(t *testing.T, p *pair) {
		id := must(p.a.Node().Send(t.Context(), "b", "late", nil, node.Key("k")))
		p.wantSendFailure(t, id, node.ErrUnknownOp, node.RanNo)
		time.Sleep(time.Minute)
		p.b.Node().Handle("late", echo)
		must(p.a.Node().Call(t.Context(), "b", "late", nil, node.Key("k")))
		p.wantSendFailure(t, id, node.ErrUnknownOp, node.RanUnknown)
		wantFailed(t, must(p.a.Node().Requests(t.Context(), 0))[0], node.ErrUnknownOp, node.RanUnknown)
	})
}

func TestAKeyedSendWithOtherMetadataIsAConflict(t *testing.T) {
	withPair(t, echo, func(t *testing.T, p *pair) {
		as := func(user string) node.CallOption { return node.Meta(map[string]string{"user": user}) }
		id := p.send(t, "x", node.Key("k"), as("ann"))
		for range 2 { // under way, and then done
			_, err := p.a.Node().Send(t.Context(), "b", "op", []byte("x"), node.Key("k"), as("bob"))
			wantError(t, err, node.ErrConflict, node.RanUnknown)
			p.wantReply(t, id, "x")
		}
		p.wantReply(t, p.send(t, "x", node.Key("k"), as("ann")), "x")
		p.wantStarts(t, 1)
	})
}
