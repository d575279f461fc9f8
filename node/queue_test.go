package node_test

import (
	"strings"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

func oneSlot(pool node.Pool) node.Config {
	pool.Concurrency = 1
	return node.Config{Allow: []string{"a"}, Pools: map[string]node.Pool{"one": pool}}
}

func TestQueuedKeyRunsUntilTheLatestDeadlineOfItsCallers(t *testing.T) {
	for name, short := range map[string]time.Duration{"ends in the queue": 2 * time.Second, "would end in the handler": 6 * time.Second} {
		t.Run(name, func(t *testing.T) {
			withPairConfig(t, oneSlot(node.Pool{}), slowEcho(5*time.Second), func(t *testing.T, p *pair) {
				meanwhile(t, 0, func() { p.mustCall(t, "holds the slot") })
				meanwhile(t, time.Second, func() {
					if _, err := p.call(t.Context(), "x", node.Key("k"), node.Timeout(short)); err == nil || ranOf(err) == node.RanNo {
						t.Errorf("the call with the short deadline ended with %v", err)
					}
				})
				time.Sleep(2 * time.Second)
				id := must(p.a.Node().Send(t.Context(), "b", "op", []byte("x"), node.Key("k")))
				if s := must(p.a.Node().Result(t.Context(), node.Query{ID: id, Wait: true})); string(s.Reply) != "x" {
					t.Errorf("the send ended with %q, %v", s.Reply, s.Err)
				}
				p.wantStarts(t, 2)
			}, node.InPool("one"))
		})
	}
}

func TestKeyThatAnotherReplicaRanIsNotRefusedWithNo(t *testing.T) {
	nodetest.Run(t, []string{"a", "b", "c"}, func(t *testing.T, net *nodetest.Network) {
		net.ShareLedger("b", "c")
		net.Start("b", oneSlot(node.Pool{QueueTimeout: 5 * time.Second}), func(n *node.Node) {
			n.Handle("op", slowEcho(time.Minute), node.InPool("one"))
		})
		net.Start("c", node.Config{Allow: []string{"a"}}, func(n *node.Node) { n.Handle("op", echo) })
		p := &pair{Network: net, a: net.Start("a", node.Config{}, nil)}
		meanwhile(t, 0, func() { p.mustCall(t, "holds the slot") })
		meanwhile(t, 2*time.Second, func() { must(p.a.Node().Call(t.Context(), "c", "op", []byte("x"), node.Key("k"))) })
		time.Sleep(time.Second)
		p.mustCall(t, "x", node.Key("k"), node.Progress(func(e node.Event) {
			if e.Err != nil && e.Err.Ran == node.RanNo {
				t.Errorf("the key has run, and the caller was told %v", e.Err)
			}
		}))
		time.Sleep(time.Minute)
	})
}

func TestFullLedgerNamesItsLimit(t *testing.T) {
	withPair(t, echo, func(t *testing.T, p *pair) {
		ledger := dedup.NewMemory(dedup.Options{MaxCallerRecords: 1})
		p.Start("c", node.Config{Allow: []string{"a"}, Ledger: ledger}, func(n *node.Node) { n.Handle("op", echo) })
		must(p.a.Node().Call(t.Context(), "c", "op", nil, node.Key("first")))
		began := time.Now()
		_, err := p.a.Node().Call(t.Context(), "c", "op", nil, node.Key("second"))
		e := wantError(t, err, node.ErrBusy, node.RanNo)
		if !strings.Contains(e.Message, "1 records, and the limit is 1") || e.RetryAfter < 23*time.Hour || time.Since(began) > time.Second {
			t.Errorf("after %v: %v, to be retried after %v", time.Since(began), e, e.RetryAfter)
		}
	})
}
