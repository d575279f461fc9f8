package node_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

func restoreFrom(h *nodetest.Host, restore func()) {
	h.Crash()
	restore()
	h.Restart()
}

func (p *pair) retry(t *testing.T, id node.ID) {
	t.Helper()
	if err := p.a.Node().Resolve(t.Context(), node.Resolution{ID: id, Decision: node.ResolveRetry}); err != nil {
		t.Error(err)
	}
}

// backUpUndelivered makes a send that has not left, and a backup that holds it.
func (p *pair) backUpUndelivered(t *testing.T, opts ...node.CallOption) (id node.ID, restore func()) {
	t.Helper()
	p.b.Crash()
	return p.send(t, "x", opts...), p.a.Backup()
}

func TestARestoredOutboxDoesNotRepeatASendThatRanAndWasForgotten(t *testing.T) {
	for name, after := range map[string]func(*testing.T, *pair, node.ID){
		"left alone":        func(*testing.T, *pair, node.ID) {},
		"cancelled":         func(t *testing.T, p *pair, id node.ID) { must(p.a.Node().Cancel(t.Context(), node.Query{ID: id})) },
		"restarted":         func(_ *testing.T, p *pair, _ node.ID) { powerCycle(p.a) },
		"past its deadline": func(*testing.T, *pair, node.ID) { time.Sleep(2 * time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			withPair(t, echo, func(t *testing.T, p *pair) {
				id, restore := p.backUpUndelivered(t, node.SendTimeout(time.Hour))
				p.b.Restart()
				p.wantReply(t, id, "x")
				time.Sleep(time.Minute)
				p.b.Crash()
				restoreFrom(p.a, restore)
				after(t, p, id)
				p.b.Restart()
				time.Sleep(time.Minute)
				if s := p.wantSendFailure(t, id, node.ErrNotFound, node.RanUnknown); s.Asking || !strings.Contains(s.Err.Message, "restored") {
					t.Errorf("the send is %+v", s)
				}
				p.wantStarts(t, 1)
			})
		})
	}
}

func TestARestoredSendThatNeverLeftWaitsForItsOperator(t *testing.T) {
	withPair(t, echo, func(t *testing.T, p *pair) {
		id, restore := p.backUpUndelivered(t)
		restoreFrom(p.a, restore)
		p.b.Restart()
		p.wantSendFailure(t, id, node.ErrNotFound, node.RanUnknown)
		p.wantStarts(t, 0)
		p.retry(t, id)
		p.wantReply(t, id, "x")
		p.wantReply(t, p.send(t, "new"), "new")
		p.wantStarts(t, 2)
	})
}

func TestARestoredOutboxCollectsWhatItsPeerStillHas(t *testing.T) {
	withPair(t, slowEcho(time.Minute), func(t *testing.T, p *pair) {
		p.b.Crash()
		keyed := p.send(t, "keyed", node.Key("k"))
		running, restore := p.send(t, "running"), p.a.Backup()
		p.b.Restart()
		time.Sleep(30 * time.Second)
		restoreFrom(p.a, restore)
		p.wantReply(t, running, "running")
		p.wantReply(t, keyed, "keyed")
		p.wantStarts(t, 2)
	})
}

func TestARestoredKeyedSendIsDeliveredToTheLedgerThatItWasFor(t *testing.T) {
	withPair(t, echo, func(t *testing.T, p *pair) {
		id := p.sendIntoTheVoid(t, node.Key("k"))
		restoreFrom(p.a, p.a.Backup())
		p.Heal("a", "b")
		p.wantReply(t, id, "x")
		p.wantStarts(t, 1)
	})
}

func TestARestoredFailureThatWasRetriedSinceIsNotRanNo(t *testing.T) {
	withPair(t, echo, func(t *testing.T, p *pair) {
		p.b.Crash()
		id := p.send(t, "x", node.SendTimeout(time.Minute))
		p.wantSendFailure(t, id, node.ErrDeadline, node.RanNo)
		restore := p.a.Backup()
		p.b.Restart()
		p.retry(t, id)
		p.wantReply(t, id, "x")
		time.Sleep(time.Minute)
		restoreFrom(p.a, restore)
		p.wantSendFailure(t, id, node.ErrNotFound, node.RanUnknown)
		p.wantStarts(t, 1)
	})
}

func TestASendGetsItsResultFromARestoredLedgerThatHasIt(t *testing.T) {
	withPair(t, slowEcho(time.Second), func(t *testing.T, p *pair) {
		p.wantServing(t)
		kept := p.send(t, "kept")
		time.Sleep(500 * time.Millisecond)
		p.Partition("a", "b")
		time.Sleep(time.Second)
		restoreFrom(p.b, p.b.Backup())
		p.Heal("a", "b")
		p.wantReply(t, kept, "kept")
		p.wantStarts(t, 1)
	})
}

func TestACopyOfARealOutboxSendsNothingAndItsOriginalDoes(t *testing.T) {
	withFixture(t, t.TempDir(), func(f *fixture) {
		n, peer := f.startBoth(actOnBody)
		address := peer.Addrs()[0]
		check(peer.Close())
		id := must(n.Send(f.Context(), address, "op", []byte("x")))
		check(n.Close())
		from, to := filepath.Join(f.dir, "node"), filepath.Join(f.dir, "copy")
		check(errors.Join(os.CopyFS(to, os.DirFS(from)), os.Chmod(filepath.Join(to, "identity"), 0o600)))
		f.start("peer", "127.0.0.2", actOnBody, n.ID())

		copied := f.start("copy", "127.0.0.3", actOnBody)
		wantFailed(f.T, must(copied.Result(f.Context(), node.Query{ID: id, Wait: true})), node.ErrNotFound, node.RanUnknown)
		check(copied.Close())
		if s := must(f.start("node", "127.0.0.1", actOnBody).Result(f.Context(), node.Query{ID: id, Wait: true})); string(s.Reply) != "re: x" {
			f.Errorf("the original's send is %+v", s)
		}
	})
}
