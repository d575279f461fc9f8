package simulation

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/protocol"
)

// check holds every report against the effect log.
func (w *world) check() {
	time.Sleep(10 * time.Second) // for any frame that is still on its way
	for _, j := range w.jobs {
		w.checkSend(j)
		var logged job
		w.locked(func() { logged = *j })
		w.checkStarts(&logged)
		w.checkDeadline(&logged)
		for _, r := range logged.reports {
			w.checkRan(&logged, &r)
			w.checkOutput(&logged, &r)
			if r.err != nil && !j.excuses(r.err.Code) && !j.excusesCall(&r) && !w.excusesBreaker(j, &r) {
				w.complain("needless failure", "%v, by %s: %v", j, r.by, r.err)
			}
		}
	}
}

// excusesBreaker allows a call to meet an open breaker if enough others between
// its two machines failed to open one: 30% of 10.
func (w *world) excusesBreaker(j *job, r *report) bool {
	failures := 0
	w.locked(func() {
		for _, other := range w.jobs {
			for _, o := range other.reports {
				if other.from == j.from && other.to == j.to && isCall(&o) && o.err != nil && o.err.Code != node.ErrCircuitOpen {
					failures++
				}
			}
		}
	})
	return r.err.Code == node.ErrCircuitOpen && isCall(r) && failures >= 3
}

func isCall(r *report) bool { return r.by == byCall || r.by == byStream }

func (j *job) releases() int {
	if j.resolution.Decision == node.ResolveRetry {
		return j.resolved
	}
	return 0
}

// checkStarts allows another start only after an operator's release, in the next
// process for an idempotent operation, or for a key that is asked anew of a new ledger.
func (w *world) checkStarts(j *job) {
	repeats, ledgers := 0, map[int]bool{}
	for i, s := range j.starts {
		ledgers[s.process.disk] = true
		if slices.ContainsFunc(j.starts[:i], func(earlier *start) bool {
			return earlier.process == s.process || j.op != opIdempotent && earlier.process.disk == s.process.disk
		}) {
			repeats++
		}
	}
	if j.op != opIdempotent {
		repeats += max(len(ledgers)-len(j.asks), 0)
	}
	if repeats > j.releases() {
		w.complain("second start", "%v started %d times", j, len(j.starts))
	}
}

// checkDeadline allows for a REQUEST's time on its way, which no clock can tell.
func (w *world) checkDeadline(j *job) {
	var latest time.Duration
	for _, a := range j.asks {
		if a.timeout == 0 || a.by == bySend && j.from.jumped {
			return
		}
		latest = max(latest, a.timeout)
	}
	for _, s := range j.starts {
		if after := s.at.Sub(j.lastAsked); after > latest+protocol.DefaultGrace || s.left > latest+time.Millisecond {
			w.complain("past its deadline", "%v started after %v, with %v left, of %v", j, after, s.left, latest)
		}
	}
}

func (w *world) checkRan(j *job, r *report) {
	ran, outcome := node.RanYes, "done"
	if r.err != nil {
		ran, outcome = r.err.Ran, string(r.err.Code)+", ran "+string(r.err.Ran)
	}
	see(r.by + ": " + outcome)
	// A key's "no" is about what the present ledger held when it was asked.
	disproves := func(s *start) bool { return j.key == "" || s.process.disk == r.disk && s.at.Before(r.since) }
	switch {
	case ran == node.RanYes && len(j.starts)+j.declined+j.resolved == 0:
		w.complain("wrong ran", "%v never started, and its caller was told %s", j, outcome)
	case ran == node.RanNo && count(j.starts, disproves) > j.releases():
		w.complain("wrong ran", "%v started, and its caller was told %s", j, outcome)
	}
}

func count[T any](list []T, matches func(T) bool) (n int) {
	for _, item := range list {
		if matches(item) {
			n++
		}
	}
	return n
}

// checkOutput wants a success to be all of one run's output, and a failure the start of one's.
func (w *world) checkOutput(j *job, r *report) {
	ofOneRun := slices.ContainsFunc(j.starts, func(s *start) bool {
		if r.err == nil {
			return s.replied && bytes.Equal(s.output, r.output)
		}
		return bytes.HasPrefix(s.output, r.output)
	})
	if !ofOneRun && (r.err == nil || len(r.output) > 0) && (j.resolved == 0 || string(r.output) != byHand) {
		w.complain("spliced stream", "%v gave %.200q, %v", j, r.output, r.err)
	}
}

// checkSend wants an acknowledged send to have an outcome, which no restart took
// back, and a good reason if that is not its handler's.
func (w *world) checkSend(j *job) {
	if !slices.ContainsFunc(j.sends, func(s sent) bool { return s.disk == j.from.disk }) {
		return
	}
	p := j.from.up()
	s, err := p.Result(context.Background(), node.Query{ID: j.id})
	if err != nil || !s.Over() {
		w.complain("lost send", "%v is %q: %v", j, s.State, err)
		return
	}
	for _, r := range j.reports {
		if r.by == bySend && r.err == nil && j.from.disk == 0 && !bytes.Equal(r.output, s.Reply) {
			w.complain("lost send", "%v had the reply %q, and now has %q, %v", j, r.output, s.Reply, s.Err)
		}
	}
	if s.Err != nil && !j.excuses(s.Err.Code) {
		w.complain("lost send", "%v ended in %v", j, s.Err)
	}
	w.tell(p, j, report{by: "send, in the end", since: w.began, output: s.Reply, err: s.Err})
}

func (j *job) excuses(code node.Code) bool {
	return map[node.Code]bool{
		node.ErrFailed:        j.fails || j.resolved > 0,
		node.ErrCancelled:     j.cancelled,
		node.ErrDeadline:      slices.ContainsFunc(j.asks, func(a ask) bool { return a.timeout > 0 }),
		node.ErrInterrupted:   j.to.outages > 0 && (j.op != opIdempotent || j.cancelled || j.key != "" || j.asks[0].timeout > 0),
		node.ErrLedgerChanged: j.to.disk > 0,
	}[code]
}

// excusesCall is for what a call, which has less patience than a send, may also end in.
func (j *job) excusesCall(r *report) bool {
	if !isCall(r) {
		return r.by == byCancel && r.err.Code == node.ErrGone && j.chunks > 0 // the answer to a CANCEL has no chunks
	}
	return map[node.Code]bool{
		node.ErrUnreachable: true,
		node.ErrBusy:        j.op == opNarrow,
		node.ErrDraining:    j.to.outages > 0,
		node.ErrClosed:      j.from.outages > 0,
		node.ErrNotFound:    j.from.jumped, // it cannot tell a jump from sleep, and so only asks
	}[r.err.Code]
}
