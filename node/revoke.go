package node

import (
	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

const reasonRevoked = "the caller's grant was revoked"

// revoke stops the run of a caller that has lost its grant. A stream ends now,
// because chunks may be waiting for its followers. Any other reply is withheld
// when it is delivered.
func (r *run) revoke() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stop(core.Cancelled(reasonRevoked))
	if r.stage != started || r.out == nil {
		return
	}
	answer := protocol.Faultf(ErrCancelled, RanYes, reasonRevoked)
	if r.returned {
		answer = protocol.Faultf(ErrDenied, RanUnknown, reasonRevoked) // it was too late to stop it
	}
	for _, f := range r.followers {
		f.drop()
		f.post(answer)
	}
	r.followers = nil
	r.feedAll() // wakes the feeds that were dropped
}

// disclosable is what the run's caller may be told of o. If it has lost its grant
// it learns of a cancel, and nothing that the handler said.
func (r *run) disclosable(o *dedup.Outcome) *dedup.Outcome {
	switch f := o.Fault; {
	case f != nil && f.Ran != RanYes, r.mayCall(r.request.Op):
		return o
	case f != nil && f.Code == ErrCancelled:
		return &dedup.Outcome{Fault: f}
	}
	return &dedup.Outcome{Fault: protocol.Faultf(ErrDenied, RanUnknown, "%s, so the result is withheld", reasonRevoked)}
}
