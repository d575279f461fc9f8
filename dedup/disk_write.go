package dedup

import (
	"context"
	"time"
)

const (
	// lazyDelay is the longest that a change waits for a sync to share.
	lazyDelay = 10 * time.Millisecond
	// maxBacklog is the size of a group beyond which all its changes wait for it.
	maxBacklog = 4 << 20
)

// group is the changes that share one sync.
type group struct {
	slots []*slot
	bytes int64
	done  chan struct{}
	err   error // set before done is closed
}

func newGroup() *group { return &group{done: make(chan struct{})} }

// enqueue makes rec the slot's latest, and has it written soon. It needs mu.
func (d *disk) enqueue(s *slot, rec *Record) {
	d.tally.Add(rec.Caller, Growth(s.latest, rec))
	d.next.bytes += max(rec.Size(), s.latest.Size())
	s.latest = rec
	if s.queued {
		return
	}
	s.queued = true
	d.slots.put(rec.Key, s)
	if d.next.slots = append(d.next.slots, s); len(d.next.slots) == 1 {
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
	var due <-chan time.Time
	timer := time.NewTimer(lazyDelay)
	defer timer.Stop()
	for {
		select {
		case <-d.lazy:
			timer.Reset(lazyDelay)
			due = timer.C
			continue
		case <-due:
		case <-d.urgent:
		case <-d.closing:
			d.write(nil)
			return
		}
		due = nil
		d.write(newGroup())
	}
}

type replacement struct{ before, after *Record }

// write commits the next group and puts successor in its place. Records,
// tallies and the clock go in one batch, so a crash keeps them in step.
func (d *disk) write(successor *group) {
	d.mu.Lock()
	g := d.next
	d.next = successor
	changes := make([]replacement, len(g.slots))
	tallies := map[string]Stats{}
	for i, s := range g.slots {
		changes[i] = replacement{s.written, s.latest}
		s.written, s.queued = s.latest, false
		tallies[s.latest.Caller] = d.tally.callers[s.latest.Caller]
	}
	d.mu.Unlock()

	if len(changes) > 0 || successor == nil {
		g.err = commit(d.db, func(l *layout) {
			for _, c := range changes {
				l.remove(c.before)
				l.add(c.after)
			}
			for caller, used := range tallies {
				l.setTally(caller, used)
			}
			l.setClock(d.now())
		})
	}
	if g.err == nil {
		d.publish(g)
	}
	close(g.done)
}

// publish shows what g held back, and drops the slots that Pebble now speaks for.
func (d *disk) publish(g *group) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, s := range g.slots {
		if s.hold == g {
			s.hold, s.shown = nil, nil
		}
		d.littered = d.littered || s.written.State == Absent
		if s.written.Mortal() {
			d.sweptTo = min(d.sweptTo, s.written.Expires)
		}
		if !s.queued && !s.latest.Unfinished() {
			d.slots.remove(s.latest.Key)
		}
	}
}
