package node_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
	"github.com/wilco-p2p/wilco/protocol"
)

// renewingStore gets a new ID while it is open, as a restored database does. Links
// that are open go on naming the former one.
type renewingStore struct {
	dedup.Store
	renewed atomic.Bool
}

func (s *renewingStore) ID() protocol.ID {
	if s.renewed.Load() {
		return protocol.ID{1}
	}
	return s.Store.ID()
}

func (s *renewingStore) Former() []protocol.ID {
	if s.renewed.Load() {
		return []protocol.ID{s.Store.ID()}
	}
	return nil
}

func withRenewingStore(t *testing.T, test func(*testing.T, *pair, *renewingStore)) {
	nodetest.Run(t, []string{"a", "b"}, func(t *testing.T, net *nodetest.Network) {
		p, store := &pair{Network: net}, &renewingStore{Store: dedup.NewMemoryStore()}
		cfg := oneSlot(node.Pool{})
		cfg.Ledger = dedup.New(store, dedup.Options{})
		p.a = net.Start("a", node.Config{}, nil)
		p.b = net.Start("b", cfg, func(n *node.Node) {
			n.Handle("op", func(ctx context.Context, req *node.Request) ([]byte, error) {
				p.starts.Add(1)
				return slowEcho(5*time.Second)(ctx, req)
			}, node.InPool("one"))
		})
		test(t, p, store)
	})
}

func TestRenewedLedgerAnswersOnlyForWhatItHas(t *testing.T) {
	withRenewingStore(t, func(t *testing.T, p *pair, store *renewingStore) {
		p.mustCall(t, "done", node.Key("done"))
		meanwhile(t, time.Second, func() {
			store.renewed.Store(true)
			p.mustCall(t, "running", node.Key("running"))
		})
		p.mustCall(t, "running", node.Key("running"))
		p.mustCall(t, "done", node.Key("done"))

		_, err := p.call(t.Context(), "lost", node.Key("lost"))
		wantError(t, err, node.ErrLedgerChanged, node.RanUnknown)
		_, err = p.a.Node().Result(t.Context(), node.Query{Peer: "b", Op: "op", Key: "lost"})
		wantError(t, err, node.ErrLedgerChanged, node.RanUnknown)
		p.wantStarts(t, 2)
	})
}

func TestRequestThatWasQueuedAtARenewalNeitherStartsNorLeavesATombstone(t *testing.T) {
	for name, patience := range map[string]time.Duration{"gets a slot": time.Minute, "is cancelled": 2 * time.Second} {
		t.Run(name, func(t *testing.T) {
			withRenewingStore(t, func(t *testing.T, p *pair, store *renewingStore) {
				meanwhile(t, 0, func() { p.mustCall(t, "holds the slot") })
				meanwhile(t, 2*time.Second, func() { store.renewed.Store(true) })
				time.Sleep(time.Second)
				if _, err := p.call(cancelAfter(t, patience), "x", node.Key("k")); ranOf(err) != node.RanUnknown {
					t.Errorf("got %v, want ran: unknown", err)
				}
				time.Sleep(10 * time.Second)
				var step dedup.Step
				check(store.Update(t.Context(), &dedup.Change{Key: dedup.Key{Caller: p.a.ID(), ID: protocol.KeyID("op", "k")}}, &step))
				if step.After.State != dedup.Absent {
					t.Errorf("the request left a record that is %v", step.After.State)
				}
				p.wantStarts(t, 1)
			})
		})
	}
}

func TestCancelOfADeadReplicasRunIsRecordedWhenItsLeaseEnds(t *testing.T) {
	withReplicas(t, true, takes(time.Hour), func(t *testing.T, r *replicas) {
		a, key := r.a.Node(), node.Key("k")
		id := must(a.Send(t.Context(), "r0", "op", []byte("x"), key))
		time.Sleep(time.Second)
		r.Host("r0").Crash()
		r.Host("r0").Restart()
		must(a.Cancel(t.Context(), node.Query{ID: id}))
		if s := must(a.Result(t.Context(), node.Query{ID: id, Wait: true})); s.Err == nil || s.Err.Code != node.ErrCancelled {
			t.Errorf("the send ended with %v, want it cancelled", s.Err)
		}
		_, err := r.call(timeout(t, time.Minute), "x", key)
		wantError(t, err, node.ErrCancelled, node.RanUnknown)
		if starts := r.startsOf("x"); len(starts) != 1 {
			t.Errorf("it started on %v", starts)
		}
	}, node.Idempotent())
}
