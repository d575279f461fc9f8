package node_test

import (
	"context"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node"
)

func TestAnOldRefusalOfAKeyedSendIsNotReportedAsRanNo(t *testing.T) {
	withPair(t, echo, func(t *testing.T, p *pair) {
		id := must(p.a.Node().Send(t.Context(), "b", "late", nil, node.Key("k")))
		p.wantSendFailure(t, id, node.ErrUnknownOp, node.RanNo)
		time.Sleep(time.Minute)
		wantFailed(t, p.result(t, node.Query{Op: "late", Key: "k"}), node.ErrUnknownOp, node.RanNo) // The peer is asked again.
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

func TestAKeyedSendThatWasOnlyRefusedGoesToANewLedgerAfterARestart(t *testing.T) {
	withPool(t, node.Pool{Concurrency: 1, Queue: 1}, obey, func(t *testing.T, p *pair) {
		p.occupy(t, 2)
		id := p.send(t, "ok", node.Key("k"))
		time.Sleep(10 * time.Second)
		check(p.a.Node().Close())
		p.b.Crash()
		p.b.LoseDisk()
		p.b.Restart()
		p.a.Restart()
		p.wantReply(t, id, "ok")
	})
}

func TestARestartedSenderKnowsThatItsOperationIsNoLongerIdempotent(t *testing.T) {
	withPair(t, echo, func(t *testing.T, p *pair) {
		opts := []node.OpOption{node.Idempotent()}
		c := p.Start("c", node.Config{Allow: []string{"a"}}, func(n *node.Node) {
			n.Handle("op", func(ctx context.Context, req *node.Request) ([]byte, error) {
				p.starts.Add(1)
				return slowEcho(time.Hour)(ctx, req)
			}, opts...)
		})
		must(p.a.Node().Ping(t.Context(), "c"))
		p.Partition("a", "c")
		id := must(p.a.Node().Send(t.Context(), "c", "op", nil))
		time.Sleep(5 * time.Second)
		opts = nil
		powerCycle(c)
		p.Heal("a", "c")
		time.Sleep(time.Minute)
		p.wantStarts(t, 1)

		p.a.Crash()
		c.Crash()
		c.LoseDisk()
		c.Restart()
		p.a.Restart()
		p.wantSendFailure(t, id, node.ErrLedgerChanged, node.RanUnknown)
		p.wantStarts(t, 1)
	})
}

func TestASendRefusedByAFullLedgerGoesWhenItsPeerRestartsWithRoom(t *testing.T) {
	withPair(t, echo, func(t *testing.T, p *pair) {
		full := dedup.NewMemory(dedup.Options{MaxRecords: 1})
		c := p.Start("c", node.Config{Allow: []string{"a"}, Ledger: full}, func(n *node.Node) { n.Handle("op", echo) })
		must(p.a.Node().Call(t.Context(), "c", "op", nil, node.Key("k")))
		id := must(p.a.Node().Send(t.Context(), "c", "op", []byte("x"), node.SendTimeout(time.Hour)))
		time.Sleep(10 * time.Second)
		c.Crash()
		time.Sleep(time.Minute)
		p.Start("c", node.Config{Allow: []string{"a"}}, func(n *node.Node) { n.Handle("op", echo) })
		_, _ = p.a.Node().Ping(t.Context(), "c") // It may only find that the old link is dead.
		must(p.a.Node().Ping(t.Context(), "c"))
		p.wantReply(t, id, "x")
	})
}
