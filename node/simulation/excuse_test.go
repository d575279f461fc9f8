package simulation

import (
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/node"
)

// recovery is how long after its end a fault may still hold a request up: the
// time to notice a dead link, to wait out a dial, a backoff or a lease, and for
// delayed packets to land. A kind that is not here holds nothing up.
var recovery = map[faultKind]time.Duration{
	cutLink: time.Second, lostLease: time.Second, congestion: 0,
	powerLoss: 8 * time.Second, shutdown: 8 * time.Second, newPort: 8 * time.Second,
	partition: 8 * time.Second, loss: 12 * time.Second, delay: 20 * time.Second,
}

// leastPersistence is less than the backoffs of a call that gives up can add up to.
const leastPersistence = 2 * time.Second

// touches reports whether the fault is on a machine or a path that j or one of its steps uses.
func (f *fault) touches(j *job) bool {
	from, to := slices.Contains(j.from, f.x), slices.Contains(j.to, f.x)
	switch {
	case slices.ContainsFunc(j.steps, f.touches):
		return true
	case f.kind == newPort:
		return to
	case f.y == nil:
		return from || to
	}
	return from && slices.Contains(j.to, f.y) || to && slices.Contains(j.from, f.y)
}

// obstacles are the faults that could hold j up, in order, each lengthened by its recovery.
func (w *world) obstacles(j *job) (list []fault) {
	for _, f := range w.faults {
		if after, ok := recovery[f.kind]; ok && f.touches(j) {
			o := *f
			o.until = o.until.Add(after + 10*w.weather.Latency)
			list = append(list, o)
		}
	}
	return list
}

// quiet is the longest stretch of that time in which j met no obstacle.
func (w *world) quiet(j *job, from, until time.Time) (longest time.Duration) {
	for _, o := range w.obstacles(j) {
		if o.from.Before(until) && o.until.After(from) {
			longest, from = max(longest, o.from.Sub(from)), o.until
		}
	}
	return max(longest, until.Sub(from))
}

// rivals are the other jobs that want the one slot that j wants.
func (w *world) rivals(j *job) []*job {
	return slices.DeleteFunc(slices.Clone(w.jobs), func(other *job) bool {
		return other == j || j.op != opQueued || other.op != opQueued || !sharePeer(j, other)
	})
}

func sharePeer(j, other *job) bool {
	return slices.ContainsFunc(j.to, func(m *machine) bool { return slices.Contains(other.to, m) })
}

// duration is ample for one run of j's handler.
func (w *world) duration(j *job) time.Duration {
	d := j.work
	for _, step := range j.steps {
		d += w.need(step)
	}
	return d
}

// need is ample for j from its first dial to its reply, if no fault is in the way.
func (w *world) need(j *job) time.Duration {
	need := w.weather.allowance + 2*w.transfer(func(j *job) bool { return !j.backlog }) + w.duration(j)
	need += time.Duration(j.declines) * (500*time.Millisecond + 4*w.weather.Latency)
	if j.peer == group {
		need += 200 * time.Millisecond // for the dial to a better member
	}
	rivals := w.rivals(j)
	for _, other := range rivals {
		need += w.duration(other)
	}
	if len(rivals) > 1 {
		need += 20 * time.Second // the queue may be full, and then it backs off
	}
	return need
}

// firstAsked is when the application first asked for j, or for its parent.
func (j *job) firstAsked() (first time.Time) {
	for _, a := range j.root().asks {
		if first.IsZero() || !a.began.IsZero() && a.began.Before(first) {
			first = a.began
		}
	}
	return first
}

// excuses reports whether the plan, or a fault that overlapped it, explains a failure.
func (w *world) excuses(j *job, r *report) bool {
	isCall := r.by != bySend && r.by != bySendAtLast
	if r.abandoned || j.echoes(r) || j.parent != nil && w.excusesStep(j, r) {
		return true
	}
	switch r.err.Code { //nolint:exhaustive // nothing excuses the rest
	case node.ErrFailed:
		return j.fails || j.resolved > 0 || slices.ContainsFunc(j.steps, (*job).failed)
	case node.ErrCancelled:
		return j.root().cancelled || j.parent != nil && j.parent.hedge > 0
	case node.ErrDeadline:
		return slices.ContainsFunc(j.asks, func(a *ask) bool { return w.excusesDeadline(j, a, r) })
	case node.ErrInterrupted:
		mustRerun := j.op == opIdempotent && !j.cancelled && j.key == "" && j.parent == nil && j.asks[0].timeout == 0
		return !mustRerun && w.befell(j.to, j.firstAsked(), r.at, powerLoss, shutdown, lostLease)
	case node.ErrLedgerChanged:
		return w.lostLedger(j, r.at)
	case node.ErrGone:
		return w.inherited(j, r) || r.by == byCancel && j.chunks > 0 // the answer to a CANCEL has no chunks
	case node.ErrUnreachable:
		return isCall && w.excusesGivingUp(j, r)
	case node.ErrCircuitOpen:
		return isCall && w.excusesBreaker(j, r)
	case node.ErrBusy:
		// A call does not wait out its deadline for a retry that would come too late.
		outOfTime := j.declined > 0 && r.ask != nil && r.at.Add(r.err.RetryAfter).After(r.since.Add(r.ask.timeout))
		return isCall && (len(w.rivals(j)) > 0 || outOfTime && w.excusesDeadline(j, r.ask, r))
	case node.ErrDraining:
		return isCall && w.befell(j.to, r.since, r.at, shutdown)
	case node.ErrClosed:
		return isCall && w.befell(j.from, r.since, r.at, shutdown)
	case node.ErrNotFound: // it cannot tell a jump from sleep, and so only asks
		return w.inherited(j, r) || isCall && w.befell(j.from, r.since, r.at, clockJump)
	}
	return false
}

// echoes reports whether r is a question's answer that passes on how a call under
// way ended. That call's own report is judged.
func (j *job) echoes(r *report) bool {
	return (r.by == byResult || r.by == byCancel) && slices.ContainsFunc(j.reports, func(call *report) bool {
		return call.ask != nil && call.process == r.process && call.outcome() == r.outcome() && !call.at.Before(r.since) && !call.at.After(r.at)
	})
}

// lostLedger reports whether j may have been sent to a ledger that was lost by
// then. A link that is idle can outlive its peer, and name the old ledger.
func (w *world) lostLedger(j *job, by time.Time) bool {
	return !j.to[0].isReplica() && w.befell(j.to, j.firstAsked().Add(-recovery[powerLoss]), by, lostDisk, rollback)
}

// inherited reports whether r may be of a send that came out of a backup, and so is only asked after.
func (w *world) inherited(j *job, r *report) bool {
	return len(j.sentFrom) > 0 && w.befell(j.from, j.firstAsked(), r.at, rollback)
}

func (j *job) failed() bool {
	return slices.ContainsFunc(j.reports, func(r *report) bool { return r.err != nil })
}

// excusesDeadline wants a to have had no quiet stretch that was long enough. Another
// ask's deadline counts only if the handler may have run under it, or if the
// outbox took both for one send.
func (w *world) excusesDeadline(j *job, a *ask, r *report) bool {
	own := r.ask == nil || r.ask == a || a.by == bySend && r.by == bySend
	switch {
	case a.timeout == 0 || a.began.IsZero() || a.began.After(r.at) || !own && r.ran() == node.RanNo:
		return false
	case a.by == bySend && w.befell(j.from, w.began, r.at, clockJump) && w.befell(j.from, a.began, r.at, powerLoss, shutdown):
		return true // only the wall clock can tell how long the sender was down
	}
	return w.quiet(j, a.began, a.began.Add(a.timeout)) < w.need(j)
}

// excusesGivingUp wants the call to have kept trying, and the peer to have been
// out of reach when it stopped. After a cut, the very next dial succeeds.
func (w *world) excusesGivingUp(j *job, r *report) bool {
	return r.at.Sub(r.since) >= leastPersistence && slices.ContainsFunc(w.obstacles(j), func(o fault) bool {
		return o.kind != cutLink && o.kind != lostLease && o.kind != congestion && o.from.Before(r.at) && o.until.After(r.at)
	})
}

// excusesBreaker allows a call to meet an open breaker if enough of its process's
// calls to that peer had failed to open one: 5, or 3 of 10. A hedge may fail unreported.
func (w *world) excusesBreaker(j *job, r *report) bool {
	outages := []node.Code{node.ErrUnreachable, node.ErrDeadline, node.ErrFailed, node.ErrInterrupted}
	calls, failures := 0, 0
	for _, other := range w.jobs {
		for _, o := range other.reports {
			if !sharePeer(j, other) || o.process != r.process || o.ask == nil || o.by == bySend || o.at.After(r.at) {
				continue
			}
			calls++
			if other.hedge > 0 || o.err != nil && slices.Contains(outages, o.err.Code) {
				failures++
			}
		}
	}
	return failures >= 5 || failures >= 3 && calls >= 10
}

// excusesStep allows a step to be unknown where its parent cannot learn what became
// of it: another replica sent it and has no result, or the parent may have run
// under another ledger.
func (w *world) excusesStep(j *job, r *report) bool {
	parent := j.parent
	if r.ran() != node.RanUnknown || r.err.Code != node.ErrInterrupted {
		return false
	}
	if parent.hedge > 0 {
		return true
	}
	if r.process.machine.isReplica() {
		recorded := slices.ContainsFunc(j.reports, func(o *report) bool { return o.err == nil && !o.abandoned && o.at.Before(r.since) })
		return !recorded && slices.ContainsFunc(parent.starts, func(s *start) bool { return s.process.machine != r.process.machine })
	}
	asked := j.firstAsked()
	mayHaveMoved := parent.peer == group && (w.weather.Loss > 0 || w.quiet(parent, asked, r.at) < r.at.Sub(asked))
	return mayHaveMoved || w.lostLedger(parent, r.at)
}
