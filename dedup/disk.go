package dedup

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/wilco-p2p/wilco/internal/kv"
	"github.com/wilco-p2p/wilco/protocol"
)

// disk is a Store on Pebble. Changes are made to slots in memory, and one
// goroutine writes the slots out by group commit, with one sync for each group.
type disk struct {
	db     *kv.DB
	id     protocol.ID
	former []protocol.ID
	base   Instant // the clock when the store was opened
	opened time.Time

	lazy, urgent chan struct{} // wake the writer: soon, and now
	lowSpace     chan struct{} // wakes the reclaimer
	closing      chan struct{}
	workers      sync.WaitGroup

	// A stripe is held from reading a key until its slot is made, so that mu
	// need not be held across the read.
	stripes [64]sync.Mutex

	roomEstimate roomEstimate
	// These bound the copies of large records that are in memory on their way to
	// and from the disk.
	writes *semaphore.Weighted
	reads  chan struct{}

	mu    sync.Mutex
	slots table[*slot]
	next  *commitGroup // nil once closed
	usage Usage
	wal   wal
	// No record on disk expires before sweptTo. Sweeps start there, and not
	// among the deleted records before it.
	sweptTo Instant
	// hasGarbage says that records were deleted since space was last reclaimed.
	hasGarbage bool
}

// slot holds a key's record in memory, and overrides the indexed record on disk. It
// exists while its record is Unfinished or not yet indexed (see wal). The records
// that it points to never change.
type slot struct {
	latest  *Record
	indexed *Record
	page    *page // the page of the log that has a newer record than indexed, if any
	queued  bool  // in the next group
	// While hold is set, latest must not be seen until that group is synced,
	// and shown stands in for it.
	hold  *commitGroup
	shown *Record
}

func (s *slot) visible() *Record {
	if s.hold != nil {
		return s.shown
	}
	return s.latest
}

func (d *disk) ID() protocol.ID { return d.id }

func (d *disk) Former() []protocol.ID { return d.former }

func (d *disk) now() Instant { return d.base.Add(time.Since(d.opened)) }

func (d *disk) Update(ctx context.Context, c *Change, step *Step) error {
	result := Record{State: Done, Outcome: c.with.Outcome}
	// If ctx ends first the change is still made, because nobody else will make it.
	if size := min(result.Size(), maxLargeWrites); size >= largeWrite && d.writes.Acquire(ctx, size) == nil {
		defer d.writes.Release(size)
	}
	for {
		g, staged, err := d.stage(c, step)
		if full, ok := errors.AsType[*FullError](err); ok {
			d.roomEstimate.estimate(full, c.Caller, d.now(), d.survey)
		}
		if err != nil || g == nil {
			return err
		}
		err = d.await(ctx, g, c.EndsRun() && step.Durable)
		switch {
		case !staged && err == nil:
			continue
		case !staged:
			return err
		case err == nil || !step.Durable:
			return nil
		case step.Claims() && !d.retract(c.Key, g):
			return nil // synced after all
		case step.Claims():
			return refusal(step, err)
		}
		return err
	}
}

// stage applies c to its slot, and returns the group to wait for, if any. If
// the slot is held it stages nothing, and returns the group that holds it.
func (d *disk) stage(c *Change, step *Step) (wait *commitGroup, staged bool, err error) {
	noRoom := d.db.Room()
	stripe := &d.stripes[int(c.ID[0])%len(d.stripes)]
	stripe.Lock()
	defer stripe.Unlock()
	d.mu.Lock()
	defer d.mu.Unlock()

	s, err := d.slot(c.Key)
	if err != nil {
		return nil, false, err
	}
	err = c.Apply(step, s.visible(), d.now(), &d.usage)
	switch {
	case s.hold != nil && step.Write:
		return s.hold, false, nil
	case err != nil || !step.Write:
		return nil, false, err
	case noRoom != nil && (step.adds() || step.Claims()):
		return nil, false, refusal(step, noRoom)
	}
	if step.Durable {
		s.hold, s.shown = d.next, s.latest
	}
	d.enqueue(s, new(step.After))
	if step.Durable || d.next.bytes > maxBacklog {
		signal(d.urgent)
		wait = d.next
	}
	return wait, true, nil
}

// slot finds the key's slot, or makes one that is not yet in the table. It
// lets go of mu while it reads.
func (d *disk) slot(key Key) (*slot, error) {
	s := d.slots.get(key)
	var err error
	if s == nil && d.next != nil {
		d.mu.Unlock()
		s, err = d.readSlot(key)
		d.mu.Lock()
	}
	if d.next == nil {
		return nil, ErrClosed
	}
	return s, err
}

func (d *disk) readSlot(key Key) (*slot, error) {
	rec := &Record{Key: key}
	place, err := findExpiring(d.db, key)
	if place != nil && err == nil {
		d.reads <- struct{}{}
		rec, err = readExpiring(d.db, key, place)
		<-d.reads
	}
	return &slot{latest: rec, indexed: rec}, err
}

// refusal turns a full disk into ErrFull, but only for a request that has no record.
func refusal(step *Step, cause error) error {
	if step.adds() && errors.Is(cause, kv.ErrNoSpace) {
		return fmt.Errorf("%w: %w", ErrFull, cause)
	}
	return cause
}

// retract takes back a claim that g holds, unless g has been synced.
func (d *disk) retract(key Key, g *commitGroup) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	s := d.slots.get(key)
	if s == nil || s.hold != g {
		return false
	}
	if d.next != nil {
		d.enqueue(s, s.shown)
		s.hold, s.shown = nil, nil
	}
	return true
}

// await waits until g is synced. If the disk is full it fails, unless waitForSpace is set.
func (d *disk) await(ctx context.Context, g *commitGroup, waitForSpace bool) error {
	for {
		var stalled <-chan struct{}
		if !waitForSpace {
			stalled = d.db.Stalled()
		}
		select {
		case <-g.done:
			return g.err
		case <-ctx.Done():
			return ctx.Err()
		case <-stalled:
			if err := d.db.Err(); err != nil {
				return err
			}
		}
	}
}

func (d *disk) Tidy(ctx context.Context, changes iter.Seq[Change]) error {
	if err := d.db.Err(); err != nil {
		return err // or slots would pile up unwritten
	}
	var step Step
	for c := range changes {
		if err := d.Update(ctx, &c, &step); err != nil {
			return err
		}
	}
	return nil
}

func (d *disk) Unfinished(context.Context) ([]Record, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.slots.unfinished((*slot).visible), nil
}

func (d *disk) Stats() Stats {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.usage.Total()
}

func (d *disk) Close() error {
	d.db.StopWaiting()
	close(d.closing)
	d.workers.Wait()
	return d.db.Close()
}
