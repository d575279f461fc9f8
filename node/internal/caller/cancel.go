package caller

import (
	"errors"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/caller/fsm"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

const (
	// ConfirmWait is how long a cancelled call waits to learn whether it ran.
	ConfirmWait = time.Second
	// ReasonAsked is that of a cancel by Node.Cancel.
	ReasonAsked = "the caller cancelled"
	// maxCancels bounds the CANCELs that wait for their peers. One that finds no
	// room is not sent, and its work ends with its deadline.
	maxCancels = 1 << 16
)

var errCancelAsked = core.Cancelled(ReasonAsked)

// runsAgain reports whether a handler that was stopped for this cause may be run
// again. That run will want the results of its steps, and not their cancels.
func runsAgain(cause error) bool {
	return errors.Is(cause, core.ErrShutdown) || errors.Is(cause, dedup.ErrLost) || errors.Is(cause, core.ErrRunsAgain)
}

// Cancel delivers a CANCEL for a call that has ended, in the background and over new
// links if need be (spec C6). While the link is up it waits a moment for the answer,
// which may change the call's outcome.
func (c *Call) Cancel(reason string) {
	cr, r := c.caller, &c.Request
	cleanup := cr.NewCall(&Description{
		Purpose: fsm.Cancel, Role: fsm.Cleanup, Reason: reason, Peer: c.Peer, To: c.To, group: c.group,
		Request: protocol.Request{ID: r.ID, Op: r.Op, Kind: r.Kind}, Content: c.Fingerprints(),
		Earlier: c.machine.Attempts, Start: c.Start, WallStart: c.WallStart, Deadline: c.Deadline, AnyAge: c.AnyAge,
	})
	linked := c.session != nil && c.session.join(cleanup.asker(), &cleanup.box) == nil
	if linked {
		cleanup.session = c.session
	}
	ended := make(chan struct{})
	deliver := func() {
		defer close(ended)
		defer cr.cancels.Add(-1)
		defer cleanup.unassign()
		defer cleanup.Detach()
		cleanup.Pursue(cr.rt.Life)
	}
	if cr.cancels.Add(1) > maxCancels || !cr.rt.Go(deliver) {
		cr.cancels.Add(-1)
		cleanup.Detach()
		return
	}
	if !linked {
		return
	}
	select {
	case <-ended:
		c.step(&fsm.Event{Kind: fsm.CancelEnded, Cleanup: &cleanup.machine, Left: time.Until(c.Deadline), Run: c.reader.run})
	case <-time.After(min(ConfirmWait, time.Until(c.Deadline))):
	}
}
