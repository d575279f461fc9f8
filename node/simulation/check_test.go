package simulation

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/protocol"
)

// bySendAtLast is the outbox's word on a send, once everything has ended.
const bySendAtLast = "send, in the end"

// check holds every report against the effect log, and every failure against the faults.
func (w *world) check() {
	time.Sleep(10 * time.Second) // for any frame that is still on its way
	w.locked(func() { w.seeds++ })
	for _, j := range w.jobs {
		w.checkSend(j)
		w.checkStarts(j)
		w.checkDeadline(j)
		for _, r := range j.reports {
			w.score(j, r)
			w.checkRan(j, r)
			w.checkOutput(j, r)
			if r.err != nil && !w.excuses(j, r) {
				w.complain("needless failure", "%v, by %s, at %.4f: %v", j, r.by, w.clock(r.at), r.err)
			}
		}
		if j.parent != nil && count(j.reports, func(r *report) bool { return r.err == nil }) > 1 {
			w.see(sawReplay)
		}
	}
	w.checkBacklog()
}

// releases is how often an operator has said that the job may run again.
func (j *job) releases() int {
	if j = j.root(); j.resolution.Decision == node.ResolveRetry {
		return j.resolved
	}
	return 0
}

// forgotten reports whether the record of s had been lost by then.
func (w *world) forgotten(s *start, by time.Time) bool {
	m := s.process.machine
	rolledBack := slices.ContainsFunc(w.faults, func(f *fault) bool {
		return f.kind == rollback && f.x == m && !s.at.Before(f.from) && !s.at.After(f.until) && !f.until.After(by)
	})
	return rolledBack || !m.isReplica() && w.befell([]*machine{m}, s.at, by, lostDisk)
}

// checkStarts allows another start only after an operator's release, for an
// idempotent operation, or for a key that is asked anew once its ledger is lost.
func (w *world) checkStarts(j *job) {
	repeats, askedAnew := 0, 0
	for i, s := range j.starts {
		harmful := slices.DeleteFunc(slices.Clone(j.starts[:i]), func(earlier *start) bool { return w.mayRerun(j, earlier, s) })
		switch {
		case slices.ContainsFunc(harmful, func(earlier *start) bool { return !w.forgotten(earlier, s.at) }):
			repeats++
		case slices.ContainsFunc(harmful, func(earlier *start) bool { return !w.senderForgot(j, earlier, s) }):
			askedAnew++
		case i > 0 && j.hedge == 0 && s.process.machine != j.starts[i-1].process.machine:
			w.see(sawTakeover)
		}
	}
	if repeats+max(1+askedAnew-len(j.root().asks), 0) > j.releases() {
		w.complain("second start", "%v started %d times", j, len(j.starts))
	}
}

// senderForgot reports whether j is a step, and the one node that sent it both times
// lost its own record of the earlier start. That is then no ask of its parent's.
func (w *world) senderForgot(j *job, earlier, s *start) bool {
	return j.parent != nil && earlier.caller == s.caller && slices.ContainsFunc(j.parent.starts, func(run *start) bool {
		return !run.at.After(earlier.at) && w.forgotten(&start{at: earlier.at, process: run.process}, s.at)
	})
}

// mayRerun reports whether s is a harmless repeat of earlier, which it is if the
// operation was idempotent where it was asked for first (spec C2). Even then, a
// request starts again on one ledger only if its run was cut short.
func (w *world) mayRerun(j *job, earlier, s *start) bool {
	first := earlier.process.machine
	if !first.isIdempotent(j.op) {
		// The REQUEST with more time left was written first, and has been overtaken.
		return s.process.machine.isIdempotent(j.op) && s.left > earlier.left && earlier.process.ledger() != s.process.ledger()
	}
	return earlier.id != s.id || earlier.caller != s.caller || earlier.process.ledger() != s.process.ledger() ||
		w.befell([]*machine{first}, earlier.at, s.at, powerLoss, shutdown, lostLease)
}

// transit is the longest that a frame of j's which arrived in that time may have been on its way.
func (w *world) transit(j *job, from, until time.Time) time.Duration {
	transit := w.weather.allowance + 2*w.transfer(func(j *job) bool { return !j.backlog })
	for _, o := range w.obstacles(j) {
		switch {
		case o.from.After(until) || o.until.Before(from):
		case o.kind == congestion:
			transit += 10 * time.Second
		default:
			return protocol.DefaultGrace
		}
	}
	return transit
}

// checkDeadline wants each handler's deadline to be a caller's. It allows for a
// REQUEST's time on its way, which no clock can tell.
func (w *world) checkDeadline(j *job) {
	for _, s := range j.starts {
		inTime := slices.ContainsFunc(j.root().asks, func(a *ask) bool {
			switch {
			case a.began.IsZero() || a.began.After(s.at):
				return false
			case a.timeout == 0 || a.by == bySend && w.befell(j.root().from, w.began, s.at, clockJump):
				return true
			}
			limit := a.timeout + w.transit(j, a.began, s.at)
			if j.parent != nil {
				limit += w.transit(j.parent, a.began, s.at)
			}
			return s.at.Add(s.left).Sub(a.began) <= limit && s.left <= a.timeout+time.Millisecond
		})
		// Two sends of one key are one send, whose deadline may be either's.
		if !inTime && count(j.root().asks, func(a *ask) bool { return a.by == bySend }) < 2 {
			w.complain("past its deadline", "%v started at %.4f, with %v left", j, w.clock(s.at), s.left)
		}
	}
}

func (w *world) checkRan(j *job, r *report) {
	// A key's "no" is about what the present ledger held when the peer last looked,
	// which must be just now. A send's is as of its end, which may be long ago.
	disproves := func(s *start) bool {
		switch {
		case j.key == "" && j.parent == nil:
			return true
		case r.by == bySend, r.by == bySendAtLast, w.forgotten(s, r.at):
			return false
		}
		return s.at.Before(r.since) || r.at.Sub(s.at) > w.transit(j, r.at, r.at)
	}
	switch ran := r.ran(); {
	case ran == node.RanYes && len(j.starts)+j.unlogged+j.declined+j.resolved == 0:
		w.complain("wrong ran", "%v never started, and its caller was told %s", j, r.outcome())
	case ran == node.RanNo && count(j.starts, disproves) > j.releases():
		w.complain("wrong ran", "%v started, and its caller was told %s, by %s at %.4f", j, r.outcome(), r.by, w.clock(r.at))
	}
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
// back. A rollback may lose the send, but what the backup says of it must be true.
func (w *world) checkSend(j *job) {
	sender := j.from[0]
	if len(j.sentFrom) == 0 {
		return
	}
	p := sender.up()
	s, err := p.Result(context.Background(), node.Query{ID: j.id})
	if errors.Is(err, node.ErrNotFound) && !slices.Contains(j.sentFrom, sender.disk) {
		return
	}
	if err != nil || !s.Over() {
		w.complain("lost send", "%v is %q: %v", j, s.State, err)
		return
	}
	for _, r := range j.reports {
		if r.by == bySend && r.err == nil && sender.disk == 0 && !bytes.Equal(r.output, s.Reply) {
			w.complain("lost send", "%v had the reply %q, and now has %q, %v", j, r.output, s.Reply, s.Err)
		}
	}
	w.tell(p, j, report{by: bySendAtLast, since: time.Now(), output: s.Reply, err: s.Err})
}
