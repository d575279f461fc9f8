package receiver

import (
	"cmp"
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

// Overdue is a handler that has been told to stop, and still holds its slot.
type Overdue struct {
	Op, Caller string
	ID         protocol.ID
	Age        time.Duration // since its request arrived
}

// Overdue lists each pool's overdue handlers, oldest first.
func (rc *Receiver) Overdue() map[*core.Pool][]Overdue {
	now, overdue := time.Now(), map[*core.Pool][]Overdue{}
	for _, r := range rc.runs.all() {
		r.mu.Lock()
		if r.stage == started && !r.returned && r.stopCause(now) != nil {
			overdue[r.pool] = append(overdue[r.pool], Overdue{r.op.Name, r.key.Caller, r.key.ID, now.Sub(r.msg.arrived)})
		}
		r.mu.Unlock()
	}
	for _, list := range overdue {
		slices.SortFunc(list, func(a, b Overdue) int { return cmp.Compare(b.Age, a.Age) })
	}
	return overdue
}

// Requests lists the runs that are queued or running here, and then those of a
// ledger's unfinished records that have no such run.
func (rc *Receiver) Requests(unfinished []dedup.Record) (list []core.RequestStatus) {
	here := map[dedup.Key]bool{}
	for _, r := range rc.runs.all() {
		if s, ok := r.status(); ok {
			list, here[r.key] = append(list, s), true
		}
	}
	for i := range unfinished {
		if record := &unfinished[i]; !here[record.Key] {
			list = append(list, statusOfRecord(record))
		}
	}
	return list
}

func (r *Run) status() (_ core.RequestStatus, ok bool) {
	r.mu.Lock()
	stage, deadline := r.stage, r.deadline
	r.mu.Unlock()
	if stage != queued && stage != started {
		return core.RequestStatus{}, false
	}
	s := core.RequestStatus{
		ID: r.key.ID, Direction: core.Inbound, Peer: r.key.Caller, Op: r.msg.request.Op, State: core.StateQueued,
		Since: r.rc.rt.Wall(r.msg.arrived), Deadline: r.rc.rt.Wall(deadline),
	}
	if stage == started {
		s.State = core.StateRunning
	}
	return s, true
}

func statusOfRecord(r *dedup.Record) core.RequestStatus {
	s := core.RequestStatus{ID: r.ID, Direction: core.Inbound, Peer: r.Caller, Op: r.Op, State: core.StateRunning, Since: r.Started}
	if r.State == dedup.Interrupted {
		why := "this node stopped while it was running"
		if r.Rerunnable() {
			why += "; it runs again if its caller asks"
		}
		core.Fail(&s, &core.Error{Code: protocol.Interrupted, Ran: protocol.RanUnknown, Message: why, Op: r.Op, ID: r.ID})
	}
	return s
}
