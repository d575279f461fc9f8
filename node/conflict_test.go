package node_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
	"github.com/wilco-p2p/wilco/protocol"
)

// keyedWith is the options of a call with the key "k" and these pairs of metadata.
func keyedWith(pairs ...string) []node.CallOption {
	meta := map[string]string{}
	for i := 0; i < len(pairs); i += 2 {
		meta[pairs[i]] = pairs[i+1]
	}
	return []node.CallOption{node.Key("k"), node.Meta(meta)}
}

func (p *pair) wantMetaConflict(t *testing.T, pairs ...string) {
	t.Helper()
	_, err := p.call(t.Context(), "x", keyedWith(pairs...)...)
	wantError(t, err, node.ErrConflict, node.RanUnknown)
}

func TestKeyIsReplayedOnlyToTheSameMetadata(t *testing.T) {
	withPair(t, slowEcho(time.Second), func(t *testing.T, p *pair) {
		meanwhile(t, time.Second/2, func() { p.wantMetaConflict(t, "user", "bob") }) // while it runs
		p.mustCall(t, "x", keyedWith("user", "alice", "http.date", "Monday")...)
		p.b.Crash()
		p.b.Restart()
		p.wantMetaConflict(t, "user", "bob")
		p.wantMetaConflict(t)
		p.wantMetaConflict(t, "user", "alice", "http.cookie", "id=1")
		p.mustCall(t, "x", keyedWith("user", "alice", "http.date", "Tuesday")...)
		p.wantStarts(t, 1)
	})
}

func TestKeyThatHadNoMetadataConflictsWithSome(t *testing.T) {
	withPair(t, echo, func(t *testing.T, p *pair) {
		p.mustCall(t, "x", keyedWith()...)
		p.wantMetaConflict(t, "http.authorization", "Bearer b")
	})
}

func TestInterruptedKeyStartsAgainOnlyForTheSameMetadata(t *testing.T) {
	unsureOnce := func(_ context.Context, req *node.Request) ([]byte, error) {
		if !req.Again {
			return nil, node.Unsure(errors.New("no answer"))
		}
		return req.Body, nil
	}
	withPair(t, unsureOnce, func(t *testing.T, p *pair) {
		_, err := p.call(t.Context(), "x", keyedWith("user", "alice")...)
		wantError(t, err, node.ErrInterrupted, node.RanUnknown)
		p.wantMetaConflict(t, "user", "bob")
		p.mustCall(t, "x", keyedWith("user", "alice")...)
		p.wantStarts(t, 2)
	}, node.Idempotent())
}

func TestKeyRecordedWithoutAMetaFingerprintIsReplayedToAnyMetadata(t *testing.T) {
	withPair(t, echo, func(t *testing.T, p *pair) {
		ledger := dedup.NewMemory(dedup.Options{})
		claim, _, err := ledger.Claim(t.Context(), &dedup.Request{
			Key: dedup.Key{Caller: p.a.ID(), ID: protocol.KeyID("op", "k")},
			Op:  "op", Kind: protocol.KindKey, Fingerprint: protocol.NewFingerprint("op", nil),
		})
		check(errors.Join(err, ledger.Finish(t.Context(), claim, &dedup.Outcome{Body: []byte("stored")})))
		p.Start("c", node.Config{Allow: []string{"a"}, Ledger: ledger}, func(n *node.Node) { n.Handle("op", echo) })
		if reply, err := p.a.Node().Call(t.Context(), "c", "op", nil, keyedWith("user", "alice")...); string(reply) != "stored" {
			t.Errorf("got %q, %v; want the stored reply", reply, err)
		}
	})
}

// withSlowLedger runs test with replicas b and c, whose ledger answers so slowly
// that a request is accepted before its key is known to be another's.
func withSlowLedger(t *testing.T, cfg node.Config, test func(*testing.T, *pair), opts ...node.OpOption) {
	nodetest.Run(t, []string{"a", "b", "c"}, func(t *testing.T, net *nodetest.Network) {
		p := &pair{Network: net}
		net.ShareLedger("b", "c")
		net.SetLedgerLatency(200 * time.Millisecond)
		cfg.Allow = []string{"a"}
		for _, name := range []string{"c", "b"} {
			p.b = net.Start(name, cfg, func(n *node.Node) { n.Handle("op", slowEcho(10*time.Second), opts...) })
		}
		p.a = net.Start("a", node.Config{}, nil)
		test(t, p)
	})
}

// aliceCalls makes a call with the key "k" in the background, which must succeed.
func (p *pair) aliceCalls(t *testing.T, after time.Duration, peer string) {
	meanwhile(t, after, func() {
		if reply, err := p.a.Node().Call(context.WithoutCancel(t.Context()), peer, "op", []byte("x"), keyedWith("user", "alice")...); string(reply) != "x" {
			t.Errorf("the key's own request got %q, %v", reply, err)
		}
	})
}

func TestAnAcceptedCallNeitherGetsNorStopsAnotherRequestWithItsKey(t *testing.T) {
	for _, other := range []struct{ body, user string }{{"x", "bob"}, {"y", "alice"}} {
		for _, then := range []string{"attach", "cancel"} {
			for state, wait := range map[string]time.Duration{"running": time.Second, "done": time.Minute} {
				t.Run(fmt.Sprint(other, then, state), func(t *testing.T) {
					withSlowLedger(t, node.Config{}, func(t *testing.T, p *pair) {
						p.aliceCalls(t, 0, "c")
						time.Sleep(wait)
						ctx, cancel := context.WithCancel(t.Context())
						defer cancel()
						act, code := func() { p.Cut("a", "b") }, node.ErrConflict
						if then == "cancel" {
							act, code = cancel, node.ErrCancelled
						}
						meanwhile(t, 200*time.Millisecond, act)
						_, err := p.call(ctx, other.body, keyedWith("user", other.user)...)
						wantError(t, err, code, node.RanUnknown)
						time.Sleep(time.Minute)
					})
				})
			}
		}
	}
}

func TestACancelInOneReplicasQueueLeavesAnotherRequestWithItsKey(t *testing.T) {
	withSlowLedger(t, oneSlot(node.Pool{}), func(t *testing.T, p *pair) {
		meanwhile(t, 0, func() { p.mustCall(t, "holds the slot") })
		p.aliceCalls(t, 2*time.Second, "c")
		time.Sleep(time.Second)
		_, err := p.call(cancelAfter(t, 3*time.Second), "x", keyedWith("user", "bob")...)
		wantError(t, err, node.ErrCancelled, node.RanUnknown)
		time.Sleep(time.Minute)
	}, node.InPool("one"))
}

func TestAnAcceptedSendDoesNotGetTheReplyToAnotherBody(t *testing.T) {
	withSlowLedger(t, node.Config{}, func(t *testing.T, p *pair) {
		p.mustCall(t, "x", node.Key("k"))
		meanwhile(t, 200*time.Millisecond, func() { p.Cut("a", "b") })
		id := p.send(t, "y", node.Key("k"))
		if s := must(p.a.Node().Result(t.Context(), node.Query{ID: id, Wait: true})); s.Err == nil || s.Err.Code != node.ErrConflict {
			t.Errorf("the send ended with %q, %v; want a conflict", s.Reply, s.Err)
		}
	})
}

func TestACancelLeavesTheRunOfAnotherRequestWithItsKey(t *testing.T) {
	withPair(t, slowEcho(10*time.Second), func(t *testing.T, p *pair) {
		p.aliceCalls(t, 0, "b")
		time.Sleep(time.Second)
		_, err := p.call(cancelAfter(t, time.Millisecond), "x", keyedWith("user", "bob")...) // before it hears of the conflict
		wantError(t, err, node.ErrCancelled, node.RanUnknown)
		time.Sleep(time.Minute)
	})
}
