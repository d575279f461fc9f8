package deduptest

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/protocol"
)

var otherBody = protocol.NewFingerprint("pay", []byte("more"))

func duplicateReplays(t *testing.T, open opener) {
	l := open(dedup.Options{})
	for kind := range protocol.KindSend + 1 {
		req := NewRequest(kind)
		l.Expect(req, dedup.Absent)
		claim := l.Start(req)
		rec := l.Duplicate(req, dedup.Running)
		Equal(t, []any{rec.Key, rec.Op, rec.Kind, rec.Answer() == nil}, []any{req.Key, req.Op, kind, true})

		outcome := &dedup.Outcome{
			Fault: &protocol.Fault{Code: protocol.Failed, Ran: protocol.RanYes, Message: "no\x00\xff", Origin: &protocol.Origin{Code: protocol.Busy}},
			Body:  []byte{0, 1}, Meta: protocol.Meta{"a": "b"},
			Run: 7, First: 3, Chunks: [][]byte{{1}, {2, 3}}, Queued: 1, Worked: time.Hour,
		}
		Check(t, l.Finish(t.Context(), claim, outcome))
		Equal(t, l.Duplicate(req, dedup.Done).Answer(), outcome)

		other := *req
		other.Fingerprint = otherBody
		rec = l.Duplicate(&other, dedup.Done)
		Equal(t, []bool{rec.Conflicts(otherBody), rec.Conflicts(req.Fingerprint)}, []bool{true, false})
	}
	l.AwaitStats(3, 0)
}

func oneWinner(t *testing.T, open opener) {
	l := open(dedup.Options{})
	for range 10 {
		req := NewRequest(protocol.KindKey)
		var starts atomic.Int32
		var wg sync.WaitGroup
		for range 50 {
			wg.Go(func() {
				claim, rec, err := l.Claim(t.Context(), req)
				if err == nil && rec == nil {
					starts.Add(1)
					err = l.Finish(t.Context(), claim, Reply("paid"))
				}
				if err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		Equal(t, starts.Load(), 1)
	}
	l.AwaitStats(10, 0)
}

func callersAreApart(t *testing.T, open opener) {
	l := open(dedup.Options{})
	first := l.Complete(NewRequest(protocol.KindCall), Reply("first"))
	second := *first
	second.Caller += "2"
	l.Complete(&second, Reply("second"))
	l.Forget(second.Caller, &protocol.Forget{Drop: second.ID[:]})
	l.Await(&second, dedup.Absent)
	Equal(t, l.Duplicate(first, dedup.Done).Answer(), Reply("first"))
}

func endsOnce(t *testing.T, open opener) {
	l, req := open(dedup.Options{}), NewRequest(protocol.KindCall)
	claim := l.Start(req)
	Check(t, l.Finish(t.Context(), claim, Reply("first")))
	Fails(t, l.Finish(t.Context(), claim, Reply("second")), dedup.ErrLost)
	Fails(t, l.Release(t.Context(), claim), dedup.ErrLost)
	Fails(t, l.Interrupt(t.Context(), claim), dedup.ErrLost)
	Fails(t, l.Resolve(t.Context(), req.Key, nil), dedup.ErrNotInterrupted)
	Fails(t, l.Finish(t.Context(), dedup.Claim{}, Reply("nobody's")), dedup.ErrLost)
	Equal(t, l.Duplicate(req, dedup.Done).Answer(), Reply("first"))
}

func releasedRunsAgain(t *testing.T, open opener) {
	l, req := open(dedup.Options{}), NewRequest(protocol.KindKey)
	old := l.Start(req)
	Check(t, l.Release(t.Context(), old))
	l.Expect(req, dedup.Absent)
	Equal(t, l.Start(req).Again, false)
	Fails(t, l.Finish(t.Context(), old, Reply("late")), dedup.ErrLost)
	l.AwaitStats(1, 0)
}

func interruptedIsResolved(t *testing.T, open opener) {
	l := open(dedup.Options{})
	closed, reopened, running := NewRequest(protocol.KindCall), NewRequest(protocol.KindKey), NewRequest(protocol.KindSend)
	for _, req := range []*dedup.Request{closed, reopened} {
		Check(t, l.Interrupt(t.Context(), l.Start(req)))
		answers(t, l.Duplicate(req, dedup.Interrupted), protocol.Interrupted, protocol.RanUnknown)
		answers(t, cancel(t, l, req), protocol.Interrupted, protocol.RanUnknown)
	}
	l.Start(running)
	l.Complete(NewRequest(protocol.KindKey), Reply("done"))
	l.AwaitStats(4, 2)
	Equal(t, unfinished(t, l), map[dedup.Key]dedup.State{
		closed.Key: dedup.Interrupted, reopened.Key: dedup.Interrupted, running.Key: dedup.Running,
	})

	Fails(t, l.Resolve(t.Context(), running.Key, nil), dedup.ErrNotInterrupted)
	Fails(t, l.Resolve(t.Context(), NewRequest(0).Key, Reply("none")), dedup.ErrNotInterrupted)
	Check(t, l.Resolve(t.Context(), closed.Key, Reply("checked")))
	Check(t, l.Resolve(t.Context(), reopened.Key, nil))
	Equal(t, l.Duplicate(closed, dedup.Done).Answer(), Reply("checked"))
	l.Complete(reopened, Reply("second run"))
	l.AwaitStats(4, 0)
	Equal(t, unfinished(t, l), map[dedup.Key]dedup.State{running.Key: dedup.Running})
}

func unfinished(t *testing.T, l *Ledger) map[dedup.Key]dedup.State {
	records, err := l.Unfinished(t.Context())
	Check(t, err)
	states := map[dedup.Key]dedup.State{}
	for _, rec := range records {
		states[rec.Key] = rec.State
	}
	Equal(t, len(states), len(records))
	return states
}

func idempotentRunsAgain(t *testing.T, open opener) {
	l, req := open(dedup.Options{}), NewRequest(protocol.KindKey)
	req.Idempotent = true
	first := l.Start(req)
	Check(t, l.Interrupt(t.Context(), first))

	other := *req
	other.Fingerprint = otherBody
	Equal(t, l.Duplicate(&other, dedup.Interrupted).Conflicts(otherBody), true)

	second := l.Start(req)
	Equal(t, second.Again, true)
	Fails(t, l.Finish(t.Context(), first, Reply("late")), dedup.ErrLost)
	Check(t, l.Release(t.Context(), second))
	Equal(t, l.Duplicate(&other, dedup.Interrupted).Rerunnable(), true)

	answers(t, cancel(t, l, req), protocol.Cancelled, protocol.RanUnknown)
	answers(t, l.Duplicate(req, dedup.Done), protocol.Cancelled, protocol.RanUnknown)
	l.AwaitStats(1, 0)
}

func cancelOf(req *dedup.Request) *protocol.Cancel {
	return &protocol.Cancel{ID: req.ID, Kind: req.Kind, Remaining: protocol.ToMillis(req.Remaining), Reason: "changed my mind"}
}

func cancel(t *testing.T, l *Ledger, req *dedup.Request) *dedup.Record {
	t.Helper()
	rec, err := l.Cancel(t.Context(), req.Key, cancelOf(req))
	Check(t, err)
	return rec
}

func cancelComesFirst(t *testing.T, open opener) {
	l, req := open(dedup.Options{}), NewRequest(protocol.KindCall)
	rec, err := l.Cancel(t.Context(), req.Key, &protocol.Cancel{ID: req.ID})
	Check(t, err)
	Equal(t, rec, nil)
	l.Expect(req, dedup.Absent)

	answers(t, cancel(t, l, req), protocol.Cancelled, protocol.RanNo)
	rec = l.Duplicate(req, dedup.Done)
	answers(t, rec, protocol.Cancelled, protocol.RanNo)
	Equal(t, rec.Answer().Fault.Message, "changed my mind")
	Equal(t, rec.Conflicts(otherBody), false)

	done := l.Complete(NewRequest(protocol.KindCall), Reply("too late"))
	Equal(t, cancel(t, l, done).Answer(), Reply("too late"))
}

func cancelOfAnother(t *testing.T, open opener) {
	l, req := open(dedup.Options{}), NewRequest(protocol.KindKey)
	req.Idempotent, req.MetaFingerprint = true, protocol.NewMetaFingerprint(req.ID, protocol.Meta{"user": "ann"})
	Check(t, l.Interrupt(t.Context(), l.Start(req)))
	cancelWith := func(body, meta protocol.Fingerprint) dedup.State {
		c := cancelOf(req)
		c.Content = &protocol.Content{Body: body[:], Meta: meta[:]}
		rec, err := l.Cancel(t.Context(), req.Key, c)
		Check(t, err)
		return rec.State
	}
	other := protocol.NewFingerprint("another", nil)
	Equal(t, cancelWith(other, req.MetaFingerprint), dedup.Interrupted)
	Equal(t, cancelWith(req.Fingerprint, other), dedup.Interrupted)
	Equal(t, cancelWith(req.Fingerprint, req.MetaFingerprint), dedup.Done)
}

func cancelRacesClaim(t *testing.T, open opener) {
	l := open(dedup.Options{})
	for range 100 {
		req := NewRequest(protocol.KindCall)
		var claimed, cancelled *dedup.Record
		var errs [2]error
		var wg sync.WaitGroup
		wg.Go(func() { _, claimed, errs[0] = l.Claim(t.Context(), req) })
		wg.Go(func() { cancelled, errs[1] = l.Cancel(t.Context(), req.Key, cancelOf(req)) })
		wg.Wait()
		Check(t, errors.Join(errs[:]...))
		Equal(t, claimed == nil, cancelled.State == dedup.Running)
	}
}

func waitFollowsRun(t *testing.T, open opener) {
	l := open(dedup.Options{})
	for want, end := range map[dedup.State]func(dedup.Claim) error{
		dedup.Done:        func(c dedup.Claim) error { return l.Finish(t.Context(), c, Reply("done")) },
		dedup.Interrupted: func(c dedup.Claim) error { return l.Interrupt(t.Context(), c) },
		dedup.Absent:      func(c dedup.Claim) error { return l.Release(t.Context(), c) },
	} {
		req := NewRequest(protocol.KindCall)
		claim := l.Start(req)
		brief, stop := context.WithTimeout(t.Context(), 20*time.Millisecond)
		_, err := l.Wait(brief, req.Key)
		stop()
		Fails(t, err, context.DeadlineExceeded)

		ended := make(chan error, 1)
		time.AfterFunc(20*time.Millisecond, func() { ended <- end(claim) })
		rec, err := l.Wait(t.Context(), req.Key)
		Check(t, errors.Join(err, <-ended))
		if (rec == nil) != (want == dedup.Absent) || rec != nil && rec.State != want {
			t.Errorf("Wait returned %+v; want a record that is %v", rec, want)
		}
	}
}

func closedSaysSo(t *testing.T, open opener) {
	l, req, ctx := open(dedup.Options{}), NewRequest(protocol.KindCall), t.Context()
	claim := l.Start(req)
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for range 50 {
				if _, _, err := l.Claim(ctx, NewRequest(protocol.KindKey)); err != nil && !errors.Is(err, dedup.ErrClosed) {
					t.Errorf("a Claim that raced Close failed with %v", err)
				}
			}
		})
	}
	l.Start(NewRequest(protocol.KindCall))
	Check(t, l.Close())
	wg.Wait()

	l.Forget(req.Caller, &protocol.Forget{Drop: req.ID[:]})
	_, _, claimErr := l.Claim(ctx, req)
	_, waitErr := l.Wait(ctx, req.Key)
	_, cancelErr := l.Cancel(ctx, req.Key, cancelOf(req))
	_, listErr := l.Unfinished(ctx)
	for _, err := range []error{claimErr, waitErr, cancelErr, listErr, l.Finish(ctx, claim, Reply("")), l.Resolve(ctx, req.Key, nil)} {
		Fails(t, err, dedup.ErrClosed)
	}
}
