package receiver

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/protocol"
)

// maxFollowers bounds those who wait on one run.
const maxFollowers = 4096

// stage is how far a run has come. It only advances.
type stage uint8

const (
	lookingUp stage = iota // the ledger may yet show it to be a duplicate
	queued
	started
	ended
)

// Run is a request in this process, from its arrival until the ledger has its
// result. One worker drives it (serve.go). This file is what other messages do to it.
type Run struct {
	// These never change.
	rc   *Receiver
	msg  *message // the message that created the run
	key  dedup.Key
	op   *Operation // nil if there is none of that name, or if msg is no REQUEST
	pool *core.Pool // nil if op is

	// Only the run's worker writes these.
	admission admission
	again     bool          // an earlier run of the request was cut short
	outcome   dedup.Outcome // what the handler returned; kept here to save an allocation

	unannounced core.Element[Run] // guarded by the run table's mutex
	steps       core.Steps
	// deliveries counts the goroutines that send the reply. None starts after the run has ended.
	deliveries sync.WaitGroup
	// handedOff means that another process makes the handler's calls, so that the
	// handler's error cannot wrap theirs.
	handedOff atomic.Bool

	mu       sync.Mutex
	stage    stage
	lookedUp chan struct{} // closed as lookingUp ends; made by the first who waits for that
	// deadline is callerDeadline under the operator's caps. Neither changes once
	// the handler has started.
	deadline, callerDeadline time.Time
	queue                    *queueWait  // nil unless it has had to wait
	cause                    error       // why it was told to stop
	ctx                      *runContext // made on first use
	returned                 bool        // the handler has returned

	followers     []*follower
	firstFollower [1]*follower // backs followers in the usual case
	followersCost int          // what the followers after the first add to msg.held
	announced     bool         // ACCEPTED has been sent
	// predatesLedger means that a follower first sent the request to a former ledger.
	predatesLedger bool

	out      *output       // made by the first chunk
	meta     protocol.Meta // of the reply
	token    uint64        // in the paths of the handler's calls; zero until the first
	failures []error       // of the handler's calls
}

func newRun(m *message) *Run {
	r := &Run{rc: m.receiver(), msg: m, key: m.key(), op: m.op}
	if r.op != nil {
		r.pool = r.rc.pools.Choose(m.from.session.link.Peer(), r.op.Name, r.op.pool)
	}
	if m.request != nil {
		r.deadline, r.callerDeadline = r.deadlinesOf(m)
		r.followers = append(r.firstFollower[:0], &m.from)
	}
	return r
}

// advance needs r.mu.
func (r *Run) advance(to stage) {
	if r.stage == lookingUp && r.lookedUp != nil {
		close(r.lookedUp)
	}
	r.stage = to
}

// start is the moment at which the handler counts as started. It returns the
// reason why the handler must not start, if there is one.
func (r *Run) start(now time.Time) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.stopCause(now); err != nil {
		return err
	}
	r.advance(started)
	if r.announced {
		r.sendAccepted()
	}
	return nil
}

// end takes the run out of the table, and returns its followers. The ledger is up
// to date by now, so the next message about the request finds its answer there.
func (r *Run) end() []*follower {
	r.rc.runs.remove(r)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.advance(ended)
	if r.token != 0 {
		r.rc.pools.Release(r.token)
	}
	return r.followers
}

// join answers m from this run. It returns false if the run ended first.
func (r *Run) join(m *message) bool {
	r.mu.Lock()
	if r.stage == lookingUp {
		if r.lookedUp == nil {
			r.lookedUp = make(chan struct{})
		}
		r.mu.Unlock()
		<-r.lookedUp
		r.mu.Lock()
	}
	if r.stage == ended {
		r.mu.Unlock()
		return false
	}
	if refusal := r.acceptDuplicate(m); refusal != nil {
		r.mu.Unlock()
		m.reject(refusal)
		return true
	}
	if m.cancel != nil {
		r.stop(core.Cancelled(m.cancel.Reason))
	}
	r.addFollower(new(m.from)) // A pointer into m would keep m's whole header in memory.
	r.mu.Unlock()
	m.report(core.EventDuplicate, nil)
	return true
}

// acceptDuplicate lets m share a queued or started run, or says why it may not. It
// needs r.mu.
func (r *Run) acceptDuplicate(m *message) *protocol.Fault {
	if f := m.checkSameRequest(r.msg.request.Op, r.msg.fingerprint, r.msg.metaFingerprint); f != nil {
		return f
	}
	switch former := !m.namesCurrentLedger(); {
	case r.stage == started:
		r.predatesLedger = r.predatesLedger || former
	case former:
		return errLedgerChanged // A queued run says nothing of what the former ledger saw.
	case m.request != nil && m.request.Kind == protocol.KindKey && !r.extendDeadline(m):
		return protocol.Faultf(protocol.Busy, protocol.RanUnknown, "an earlier request with this key is leaving the queue; ask again")
	}
	return nil
}

// addFollower replaces an earlier follower with the same link and asker, unless f
// is a CANCEL's. It also removes those whose links have closed. It needs r.mu.
func (r *Run) addFollower(f *follower) {
	following := false
	r.followers = slices.DeleteFunc(r.followers, func(old *follower) bool {
		same := old.session == f.session && old.asker == f.asker
		following = following || same && f.resultOnly
		if same && !f.resultOnly || old.session.link.Err() != nil {
			old.drop()
		}
		return old.dropped
	})
	switch {
	case len(r.followers) >= maxFollowers:
		f.sendFault(protocol.Faultf(protocol.Busy, protocol.RanUnknown, "too many callers are waiting for this request"))
		return
	case !following:
		r.followers = append(r.followers, f)
	}
	r.countFollowers()
	// A CANCEL before the start is answered by the result, which is on its way.
	if r.stage == started || !f.resultOnly {
		r.announced = true
		f.sendAccepted(r.stage == started)
	}
	if r.out != nil {
		r.startFeeds()
	}
}

// countFollowers keeps the followers counted against their peer's quota. Each outlives
// the message that brought it, and may need a goroutine. It needs r.mu.
func (r *Run) countFollowers() {
	cost := policy.MessageCost * max(len(r.followers)-1, 0)
	r.msg.held.Add(cost - r.followersCost)
	r.followersCost = cost
}
