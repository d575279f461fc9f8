package receiver

import (
	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

// Receiver is the serving half of a node. Its methods are safe for concurrent use.
type Receiver struct {
	rt     *core.Runtime
	pools  *core.Pools
	auth   Authorizer
	ledger *dedup.Ledger // nil if the node only calls

	ops     operationTable
	runs    runTable
	workers workers
}

// New returns a receiver that has no operations. If ledger is nil it refuses every
// request. Close must follow.
func New(rt *core.Runtime, pools *core.Pools, auth Authorizer, ledger *dedup.Ledger) *Receiver {
	rc := &Receiver{rt: rt, pools: pools, auth: auth, ledger: ledger}
	rc.ops.byName.Store(&map[string]*Operation{})
	rc.runs.byKey = map[dedup.Key]*Run{}
	return rc
}

// Drain refuses the requests whose handlers have not started. Call it once the
// runtime is draining, which makes the receiver refuse new ones.
func (rc *Receiver) Drain() {
	for _, r := range rc.runs.all() {
		r.stopUnlessStarted(core.ErrShutdown)
	}
}

// StopHandlers tells every handler to stop, and reports whether there were any runs.
func (rc *Receiver) StopHandlers() bool {
	runs := rc.runs.all()
	for _, r := range runs {
		r.Stop(core.ErrShutdown)
	}
	return len(runs) > 0
}

// Close makes each worker exit as soon as it is idle.
func (rc *Receiver) Close() { rc.workers.close() }

// hopsLeft is how many receivers, this one included, a request's chain may still
// reach. An ATTACH or a CANCEL, which has no request, counts as the start of a chain.
func (rc *Receiver) hopsLeft(request *protocol.Request) int {
	if request == nil {
		return rc.rt.Limits.Hops
	}
	return int(min(request.Hops, uint64(rc.rt.Limits.Hops)))
}
