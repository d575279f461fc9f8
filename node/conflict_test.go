package node_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node"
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
