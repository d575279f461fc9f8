package node

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// maxFollowers bounds those who wait on one run.
const maxFollowers = 4096

// stage is how far a run has come. It only advances.
type stage uint8

const (
	looking stage = iota // the ledger may yet show it to be a duplicate
	queued
	started
	ended
)

// run is a request in this process, from its arrival until the ledger has its
// result. Its worker drives it (serve.go); this file is what others may do to it.
type run struct {
	*question // that opened it
	node      *Node
	key       dedup.Key
	peer      transport.PeerID
	op        *operation        // nil if there is none of that name, or for an ATTACH or CANCEL
	pool      *core.Pool        // nil if op is
	token     uint64            // guarded by the table of runs
	youth     core.Element[run] // likewise
	public    Request
	steps     core.Steps
	admission admission
	// deliveries counts the goroutines that send the reply. None starts after the run has ended.
	deliveries sync.WaitGroup

	mu    sync.Mutex
	stage stage
	// deadline is callerDeadline under the operator's caps. Neither changes once
	// the handler has started.
	deadline, callerDeadline time.Time
	queue                    *queueWait // nil unless it has had to wait
	// predatesLedger means that a follower first sent the request to a former ledger.
	predatesLedger bool

	looked    chan struct{} // made by the first who waits for the end of looking
	announced bool          // ACCEPTED has been sent
	returned  bool          // the handler has
	followers []*follower
	one       [1]*follower // backs followers in the usual case
	cause     error        // why it was told to stop
	ctx       *runContext  // made on first use
	out       *output      // made by the first chunk
	meta      protocol.Meta
	// handedOff means that another process makes the handler's calls, so that the
	// handler's error cannot wrap theirs.
	handedOff atomic.Bool
	failures  []error // of the handler's calls
}

func newRun(q *question) *run {
	s := q.session
	r := &run{question: q, node: s.node, key: s.key(q.id), peer: s.link.Peer()}
	if q.request != nil {
		if r.op = r.node.ops.find(q.request.Op); r.op != nil {
			r.pool = r.node.pools.Choose(r.peer, r.op.Name, r.op.pool)
		}
		r.deadline, r.callerDeadline = r.deadlinesOf(q)
		r.followers = append(r.one[:0], &q.follower)
	}
	return r
}

// advance needs r.mu.
func (r *run) advance(to stage) {
	if r.stage == looking && r.looked != nil {
		close(r.looked)
	}
	r.stage = to
}

func (r *run) running() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stage == started
}

// vacate takes the run out of the table, and returns those who were following.
// The ledger has the last word by now, so the next question will find it there.
func (r *run) vacate() []*follower {
	r.node.runs.remove(r)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.advance(ended)
	return r.followers
}

// join answers q from this run. It returns false if the run ended first.
func (r *run) join(q *question) bool {
	r.mu.Lock()
	if r.stage == looking {
		if r.looked == nil {
			r.looked = make(chan struct{})
		}
		r.mu.Unlock()
		<-r.looked
		r.mu.Lock()
	}
	if r.stage == ended {
		r.mu.Unlock()
		return false
	}
	if refusal := r.accept(q); refusal != nil {
		r.mu.Unlock()
		q.reject(refusal)
		return true
	}
	if q.cancel != nil {
		r.stop(core.Cancelled(q.cancel.Reason))
	}
	r.follow(&q.follower)
	r.mu.Unlock()
	q.duplicate()
	return true
}

// accept takes q on as a follower of a queued or started run, or says why not. It
// needs r.mu.
func (r *run) accept(q *question) *protocol.Fault {
	if f := q.mismatch(r.request.Op, r.fingerprint, r.metaFingerprint); f != nil {
		return f
	}
	switch former := !q.addressed(); {
	case r.stage == started:
		r.predatesLedger = r.predatesLedger || former
	case former:
		return errLedgerChanged // a queued run is no record of what became of it
	case q.request != nil && q.request.Kind == protocol.KindKey && !r.extend(q):
		return protocol.Faultf(ErrBusy, RanUnknown, "an earlier request with this key is leaving the queue; ask again")
	}
	return nil
}

// follow needs r.mu.
func (r *run) follow(f *follower) {
	following := false
	r.followers = slices.DeleteFunc(r.followers, func(old *follower) bool {
		same := old.session == f.session && old.followerKey == f.followerKey
		following = following || same && f.resultOnly
		if same && !f.resultOnly || old.session.link.Err() != nil {
			old.drop()
		}
		return old.dropped
	})
	switch {
	case len(r.followers) >= maxFollowers:
		f.post(protocol.Faultf(ErrBusy, RanUnknown, "too many callers are waiting for this request"))
		return
	case !following:
		r.followers = append(r.followers, f)
	}
	// A CANCEL before the start is answered by the result, which is on its way.
	if r.stage == started || !f.resultOnly {
		r.announced = true
		f.accepted(r.stage == started)
	}
	if r.out != nil {
		r.feedAll()
	}
}

// announce tells the followers of a run that is not prompt.
func (r *run) announce() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stage != ended {
		r.tellFollowers()
	}
}

// tellFollowers needs r.mu.
func (r *run) tellFollowers() {
	r.announced = true
	for _, f := range r.followers {
		f.accepted(r.stage == started)
	}
}

// begin is the moment at which the handler counts as started. It returns the
// reason why it must not, if there is one.
func (r *run) begin(now time.Time) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.stopped(now); err != nil {
		return err
	}
	r.advance(started)
	if r.announced {
		r.tellFollowers()
	}
	return nil
}

// Stop ends the run's context. It implements dedup.Stopper.
func (r *run) Stop(cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stop(cause)
}

func (r *run) stopUnlessStarted(cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stage < started {
		r.stop(cause)
	}
}

// forgetSteps lets go of the records of a request that will not run again. After
// a second start they are left to expire: the first may only have been paused, and
// can take a step before it learns that it has lost its claim.
func (r *run) forgetSteps() {
	if r.public.Again {
		return
	}
	for _, id := range r.steps.IDs() {
		r.node.ledger.ForgetStep(dedup.StepKey{Parent: r.key, ID: id})
	}
}

// Ancestry implements core.Parent.
func (r *run) Ancestry() core.Ancestry {
	a := core.Ancestry{
		Key: r.key, Deadline: r.deadline, Hops: uint64(r.node.hopsLeft(r.request)),
		Path: r.request.Path, Token: r.node.runs.tokenOf(r), Elsewhere: r.request.Elsewhere, Steps: &r.steps,
	}
	if r.op != nil {
		a.Ledger = r.node.ledger
	}
	return a
}
