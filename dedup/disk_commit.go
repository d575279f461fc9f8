package dedup

import (
	"context"
	"runtime"
	"time"
)

const (
	// lazyDelay is the longest that a change waits for others to share its sync.
	lazyDelay = 10 * time.Millisecond
	// maxBacklog is the size of a group beyond which all its changes wait for it.
	maxBacklog = 4 << 20
	// A commit makes two more copies of each result. So of the results that are
	// largeWrite or longer, at most maxLargeWrites bytes are being written at once.
	largeWrite     = 1 << 20
	maxLargeWrites = 16 << 20
	// maxReads is how many records, which may be as large, are read at once.
	maxReads = 2
)

// commitGroup is the changes that share one sync.
type commitGroup struct {
	slots []*slot
	bytes int64
	live  int64 // the size of all the records, once this group is on disk
	done  chan struct{}
	err   error // set before done is closed
}

func newCommitGroup() *commitGroup { return &commitGroup{done: make(chan struct{})} }

// enqueue makes rec the slot's latest, and has it written soon. It needs mu.
func (d *disk) enqueue(s *slot, rec *Record) {
	d.usage.Add(rec.Caller, Growth(s.latest, rec))
	d.next.bytes += max(rec.Size(), s.latest.Size())
	s.latest = rec
	if s.queued {
		return
	}
	s.queued = true
	d.slots.put(rec.Key, s)
	d.next.slots = append(d.next.slots, s)
	if len(d.next.slots) == 1 {
		signal(d.lazy)
	}
}

// flush waits until every change so far is on disk.
func (d *disk) flush(ctx context.Context) error {
	d.mu.Lock()
	g, idle := d.next, len(d.slots.all) == 0
	d.mu.Unlock()
	if g == nil || idle {
		return nil
	}
	signal(d.urgent)
	return d.await(ctx, g, false)
}

func (d *disk) keepWriting() {
	timer := time.NewTimer(lazyDelay) // for what was found on opening
	defer timer.Stop()
	for {
		select {
		case <-d.lazy:
			timer.Reset(lazyDelay)
			continue
		case <-timer.C:
		case <-d.urgent:
			runtime.Gosched() // Claims that are ready to run share this sync.
		case <-d.closing:
			d.write(nil)
			return
		}
		if d.write(newCommitGroup()); len(d.wal.pages) > 0 {
			timer.Reset(pageLife)
		}
	}
}

// write commits the next group and puts successor in its place. Records,
// quota usage and the clock go in one batch, so a crash keeps them in step.
func (d *disk) write(successor *commitGroup) {
	g, w, usages := d.plan(successor)
	if len(g.slots)+len(w.retired) > 0 || successor == nil {
		g.err = commit(d.db, func(l *layout) {
			l.write(w)
			for caller, used := range usages {
				l.setUsage(caller, used)
			}
			l.setClock(d.now())
		})
	}
	if g.err == nil {
		d.publish(g, w)
	}
	close(g.done)
}

func (d *disk) plan(successor *commitGroup) (g *commitGroup, w *commitPlan, usages map[string]Stats) {
	now := d.now()
	d.mu.Lock()
	defer d.mu.Unlock()
	g, d.next = d.next, successor
	g.live = d.usage.Total().Bytes
	w, usages = new(commitPlan), map[string]Stats{}
	for _, s := range g.slots {
		s.queued = false
		owner := quotaOwner(s.latest.Caller)
		usages[owner] = d.usage.callers[owner]
	}
	d.wal.add(w, g, now)
	if successor != nil {
		now -= Instant(pageLife)
	}
	d.wal.retire(w, now)
	return g, w, usages
}

// publish makes visible the records that waited for the sync of g, and drops the
// slots whose records are now indexed.
func (d *disk) publish(g *commitGroup, w *commitPlan) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(g.slots) > 0 {
		d.db.SetLive(g.live)
	}
	for _, s := range g.slots {
		if s.hold == g {
			s.hold, s.shown = nil, nil
		}
	}
	for _, f := range w.indexed {
		d.hasGarbage = d.hasGarbage || f.before.CanExpire()
		if f.after.CanExpire() {
			d.sweptTo = min(d.sweptTo, f.after.Expires)
		}
		if !f.slot.queued && !f.after.Unfinished() {
			d.slots.remove(f.after.Key)
		}
	}
}
