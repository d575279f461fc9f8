package receiver

import (
	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/core"
)

// Ancestry is what the handler's calls inherit. It implements core.Parent.
func (r *Run) Ancestry() core.Ancestry {
	request := r.msg.request
	return core.Ancestry{
		Key: r.key, Deadline: r.deadline, Hops: uint64(r.rc.hopsLeft(request)), Path: request.Path, Token: r.pathToken(),
		Steps: &r.steps, Ledger: r.rc.ledger, Elsewhere: request.Elsewhere,
	}
}

// pathToken is what the run adds to the path of its calls, so that a pool can tell
// when a request waits for its own ancestors (spec H5).
func (r *Run) pathToken() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.token == 0 {
		r.token = r.rc.pools.Hold(r.pool)
		if r.stage == ended {
			r.rc.pools.Release(r.token)
		}
	}
	return r.token
}

// forgetSteps deletes the step records of a request that will not run again. After
// a second start they are left to expire, because the first start may only have been
// paused, and can take a step before it learns that it has lost its claim.
func (r *Run) forgetSteps() {
	if r.again {
		return
	}
	for _, id := range r.steps.IDs() {
		r.rc.ledger.ForgetStep(dedup.StepKey{Parent: r.key, ID: id})
	}
}
