package postgres

import (
	"maps"
	"sync"

	"github.com/wilco-p2p/wilco/dedup"
)

// A failed claim may yet commit, so it is looked for in this many audits. One
// that turns up later, or is one of too many, is interrupted instead of undone.
const (
	doubtAudits = 120
	maxDoubts   = 1 << 14
)

// runs are this replica's claims, by fence.
type runs struct {
	mu     sync.Mutex
	live   map[uint64]*run
	doubts map[uint64]*doubt
}

type run struct {
	record  dedup.Record
	stopper dedup.Stopper
	// held is set from when the claim is known to be made until it is being ended.
	held      bool
	cancelled bool
}

// doubt is a claim that was reported as failed, and may have been made.
type doubt struct {
	replaced dedup.Record
	audits   int
}

func (r *runs) add(record dedup.Record, stopper dedup.Stopper) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.live == nil {
		r.live, r.doubts = map[uint64]*run{}, map[uint64]*doubt{}
	}
	r.live[record.Fence] = &run{record: record, stopper: stopper}
}

// with calls f on the run, if there is one.
func (r *runs) with(fence uint64, f func(*run)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if run := r.live[fence]; run != nil {
		f(run)
	}
}

func (r *runs) confirm(fence uint64) { r.with(fence, func(run *run) { run.held = true }) }

func (r *runs) remove(fence uint64) { r.with(fence, func(*run) { delete(r.live, fence) }) }

func (r *runs) has(fence uint64) (found bool) {
	r.with(fence, func(*run) { found = true })
	return found
}

// ending returns the record as it was claimed, or an Absent one.
func (r *runs) ending(c *dedup.Change) *dedup.Record {
	record := &dedup.Record{Key: c.Key}
	r.with(c.Fence(), func(run *run) { run.held, record = false, &run.record })
	return record
}

// cancel tells a run, once.
func (r *runs) cancel(fence uint64, cause error) {
	var stopper dedup.Stopper
	r.with(fence, func(run *run) {
		if run.held && !run.cancelled {
			run.cancelled, stopper = true, run.stopper
		}
	})
	if stopper != nil {
		stopper.Stop(cause)
	}
}

// abandon tells the runs that match, once, that they are lost, and counts them.
// Their claims may yet prove to hold, so they can still be ended.
func (r *runs) abandon(match func(*dedup.Record) bool) int {
	var stoppers []dedup.Stopper
	r.mu.Lock()
	for _, run := range r.live {
		if run.held && !run.cancelled && run.stopper != nil && match(&run.record) {
			run.cancelled, stoppers = true, append(stoppers, run.stopper)
		}
	}
	r.mu.Unlock()
	for _, stopper := range stoppers {
		stopper.Stop(dedup.ErrLost)
	}
	return len(stoppers)
}

// held lists the runs whose records must be Running.
func (r *runs) held() map[uint64]bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	fences := map[uint64]bool{}
	for fence, run := range r.live {
		if run.held {
			fences[fence] = true
		}
	}
	return fences
}

// lose tells those of the runs that are still held that they are lost.
func (r *runs) lose(fences map[uint64]bool) {
	for fence := range fences {
		var stopper dedup.Stopper
		r.with(fence, func(run *run) {
			if run.held {
				stopper = run.stopper
				delete(r.live, fence)
			}
		})
		if stopper != nil {
			stopper.Stop(dedup.ErrLost)
		}
	}
}

func (r *runs) loseAll() { r.lose(r.held()) }

func (r *runs) doubt(fence uint64, replaced dedup.Record) {
	r.with(fence, func(*run) {
		delete(r.live, fence)
		if len(r.doubts) < maxDoubts {
			r.doubts[fence] = &doubt{replaced: replaced}
		}
	})
}

// doubted returns what to put back if record is a failed claim, or else nil.
func (r *runs) doubted(record *dedup.Record) *dedup.Record {
	r.mu.Lock()
	defer r.mu.Unlock()
	if d := r.doubts[record.Fence]; d != nil && record.State == dedup.Running {
		return &d.replaced
	}
	return nil
}

func (r *runs) inDoubt() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.doubts) > 0
}

// audited ages the doubts.
func (r *runs) audited() {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.doubts, func(_ uint64, d *doubt) bool {
		d.audits++
		return d.audits >= doubtAudits
	})
}
