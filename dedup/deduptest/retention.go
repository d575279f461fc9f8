package deduptest

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/protocol"
)

func forgetFollowsKind(t *testing.T, open opener) {
	l := open(dedup.Options{})
	done := func(kind protocol.Kind) *dedup.Request { return l.Complete(NewRequest(kind), Reply("reply")) }
	failure := &dedup.Outcome{Fault: protocol.Faultf(protocol.Failed, protocol.RanYes, "no funds")}
	call, send, key, buried := done(protocol.KindCall), done(protocol.KindSend), done(protocol.KindKey), done(protocol.KindCall)
	failed, running, last := l.Complete(NewRequest(protocol.KindCall), failure), NewRequest(protocol.KindCall), done(protocol.KindCall)
	l.Start(running)

	l.Forget(call.Caller, &protocol.Forget{Drop: ids(call, send, key, running, NewRequest(0)), Bury: ids(key, running, buried, failed)})
	l.Await(failed, dedup.Buried)
	l.Forget(call.Caller, &protocol.Forget{Drop: ids(buried, last)})
	l.Await(last, dedup.Absent)

	l.Expect(call, dedup.Absent)
	l.Expect(send, dedup.Absent)
	l.Expect(running, dedup.Running)
	Equal(t, l.Duplicate(key, dedup.Done).Answer(), Reply("reply"))
	answers(t, l.Duplicate(buried, dedup.Buried), protocol.Gone, protocol.RanYes)
	Equal(t, l.Duplicate(buried, dedup.Buried).Outcome, dedup.Outcome{})
	Equal(t, l.Duplicate(failed, dedup.Buried).Answer(), failure)
	l.AwaitStats(4, 0)
}

func ids(reqs ...*dedup.Request) (list protocol.IDs) {
	for _, req := range reqs {
		list = list.Append(req.ID)
	}
	return list
}

func recordsExpire(t *testing.T, open opener) {
	const remaining, grace, keys = 400 * time.Millisecond, 200 * time.Millisecond, 1500 * time.Millisecond
	l := open(dedup.Options{Grace: grace, KeyRetention: keys})
	request := func(kind protocol.Kind) *dedup.Request {
		req := NewRequest(kind)
		req.Remaining = remaining
		return req
	}
	lastsFor := func(req *dedup.Request, since time.Time, want time.Duration) {
		t.Helper()
		l.Await(req, dedup.Absent)
		if lasted := time.Since(since); lasted < want {
			t.Errorf("a record of kind %d lasted %v; want at least %v", req.Kind, lasted, want)
		}
	}
	start := time.Now()
	slow, interrupted, rerunnable, cancelled := request(protocol.KindKey), request(0), request(0), request(0)
	rerunnable.Idempotent = true
	slowClaim := l.Start(slow)
	Check(t, l.Interrupt(t.Context(), l.Start(interrupted)))
	Check(t, l.Interrupt(t.Context(), l.Start(rerunnable)))
	cancel(t, l, cancelled)
	call := l.Complete(request(protocol.KindCall), Reply(""))
	key := l.Complete(request(protocol.KindKey), Reply(""))
	send := l.Complete(request(protocol.KindSend), Reply(""))

	lastsFor(call, start, remaining+grace)
	lastsFor(cancelled, start, remaining+grace)
	lastsFor(rerunnable, start, remaining+grace)
	lastsFor(key, start, keys)
	lastsFor(send, start, remaining+grace+keys)
	l.Expect(interrupted, dedup.Interrupted)

	start = time.Now()
	Check(t, l.Finish(t.Context(), slowClaim, Reply("")))
	Check(t, l.Resolve(t.Context(), interrupted.Key, Reply("")))
	lastsFor(interrupted, start, keys)
	lastsFor(slow, start, keys)
	l.AwaitStats(0, 0)
}

func sweepTakesAll(t *testing.T, open opener) {
	l := open(dedup.Options{Grace: time.Second})
	var wg sync.WaitGroup
	for range 50 {
		wg.Go(func() {
			for range 50 {
				req := NewRequest(protocol.KindCall)
				if _, err := l.Cancel(t.Context(), req.Key, &protocol.Cancel{Remaining: 1}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	l.Complete(NewRequest(protocol.KindKey), Reply("stays"))
	l.AwaitStats(1, 0)
}

func fullRefusesNewWork(t *testing.T, open opener) {
	l := open(dedup.Options{MaxRecords: 4})
	from := func(caller string) *dedup.Request {
		req := NewRequest(protocol.KindCall)
		req.Caller, req.Idempotent = caller, true
		return req
	}
	refused := func(req *dedup.Request) {
		t.Helper()
		_, _, err := l.Claim(t.Context(), req)
		Fails(t, err, dedup.ErrFull)
		_, err = l.Cancel(t.Context(), req.Key, cancelOf(req))
		Fails(t, err, dedup.ErrFull)
		l.Expect(req, dedup.Absent)
	}
	done, rerunnable := l.Complete(from("greedy"), Reply("")), from("greedy")
	Check(t, l.Interrupt(t.Context(), l.Start(rerunnable)))
	l.AwaitStats(2, 1)
	refused(from("greedy"))

	running := l.Start(from("modest"))
	l.Start(from("other"))
	l.AwaitStats(4, 1)
	refused(from("late"))
	l.Duplicate(done, dedup.Done)
	l.Start(rerunnable)
	Check(t, l.Finish(t.Context(), running, Reply("recorded all the same")))

	l.Forget(done.Caller, &protocol.Forget{Drop: done.ID[:]})
	l.AwaitStats(3, 0)
	l.Start(from("late"))
}

func bytesAreLimited(t *testing.T, open opener) {
	l, reply := open(dedup.Options{MaxCallerBytes: 1 << 20}), Reply(strings.Repeat("x", 9<<20))
	big := l.Complete(NewRequest(protocol.KindSend), reply)
	Eventually(t, "the reply is counted", func() bool { return l.Stats().Bytes > 9<<20 })
	_, _, err := l.Claim(t.Context(), NewRequest(protocol.KindCall))
	Fails(t, err, dedup.ErrFull)
	Equal(t, len(l.Duplicate(big, dedup.Done).Outcome.Body), len(reply.Body))

	l.Forget(big.Caller, &protocol.Forget{Bury: big.ID[:]})
	Eventually(t, "the reply is no longer counted", func() bool { return l.Stats().Bytes < 1<<10 })
	l.Start(NewRequest(protocol.KindCall))
}
