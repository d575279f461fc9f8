//go:build all

package postgres_test

import (
	"errors"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/dedup/deduptest"
	"github.com/wilco-p2p/wilco/protocol"
)

func TestStepsCountAgainstTheirParentsCallerAndExpire(t *testing.T) {
	t.Parallel()
	g, parent := newGroup(t, server), newKey()
	options := dedup.Options{MaxCallerRecords: 2, Grace: 100 * time.Millisecond, KeyRetention: 8 * time.Second}
	a, b := g.open(g.url(), options), g.open(g.url(), options)
	key, step := dedup.StepKey{Parent: parent.Key, ID: protocol.NewID()}, &dedup.StepRecord{Op: "charge", Sender: "a"}
	earlier, err := a.BeginStep(t.Context(), key, step, 0)
	deduptest.Check(t, err)
	deduptest.Equal(t, earlier, nil)
	earlier, err = b.BeginStep(t.Context(), key, &dedup.StepRecord{Op: "charge", Sender: "b"}, 0)
	deduptest.Check(t, err)
	deduptest.Equal(t, earlier.Sender, "a")

	step.Outcome = deduptest.Reply("receipt")
	deduptest.Check(t, a.FinishStep(t.Context(), key, step, 0))
	found, err := b.LookupStep(t.Context(), key)
	deduptest.Check(t, err)
	deduptest.Equal(t, found.Outcome, step.Outcome)

	b.AwaitStats(2, 0)
	_, _, err = b.Claim(t.Context(), parent)
	deduptest.Fails(t, err, dedup.ErrFull)
	b.AwaitStats(0, 0)
	b.Start(parent)
}

func TestAFullLedgerSaysWhenThereWillBeRoom(t *testing.T) {
	t.Parallel()
	g := newGroup(t, server)
	l := g.open(g.url(), dedup.Options{MaxCallerRecords: 1, KeyRetention: time.Hour})
	other := deduptest.NewRequest(protocol.KindCall)
	other.Caller = "another"
	l.Complete(other, deduptest.Reply("expires sooner, but frees none of this caller's share"))
	l.Complete(newKey(), deduptest.Reply("paid"))
	l.AwaitStats(2, 0)
	_, _, err := l.Claim(t.Context(), newKey())
	full, ok := errors.AsType[*dedup.FullError](err)
	if !ok || !full.Share || full.RetryAfter.Round(10*time.Minute) != time.Hour {
		t.Errorf("got %v; want the caller's share to be full for an hour", err)
	}
}
