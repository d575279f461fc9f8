package dedup

import (
	"container/heap"
	"context"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/wilco-p2p/wilco/protocol"
)

// NewMemory returns a ledger that dies with its process, and so has a new ID.
func NewMemory(options Options) *Ledger {
	return New(NewMemoryStore(), options.withDefaults(memoryMaxRecords, memoryMaxBytes))
}

// NewMemoryStore returns the store of NewMemory, for another store to build on.
func NewMemoryStore() Store { return &memory{id: protocol.NewID(), opened: time.Now()} }

// maxSpare is how many forgotten entries wait to be used again: a few FORGETs' worth.
const maxSpare = 1024

// memory is a Store that, in steady traffic, allocates nothing.
type memory struct {
	id     protocol.ID
	opened time.Time

	mu      sync.Mutex
	entries table[*entry]
	mortal  expiryHeap
	tally   Tally
	absent  Record // never changes
	spare   []*entry
}

type entry struct {
	Record
	place int // in the heap, while Mortal
}

func (m *memory) ID() protocol.ID { return m.id }

func (m *memory) now() Instant { return Instant(time.Since(m.opened)) }

func (m *memory) Update(_ context.Context, c *Change, step *Step) error {
	now := m.now()
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.apply(c, step, now)
}

// apply needs mu.
func (m *memory) apply(c *Change, step *Step, now Instant) error {
	e, before := m.entries.get(c.Key), &m.absent
	if e != nil {
		before = &e.Record
	}
	err := c.Apply(step, before, now, &m.tally)
	if err == nil && step.Write {
		m.tally.Add(c.Caller, Growth(before, &step.After))
		m.replace(e, &step.After)
	}
	return err
}

func (m *memory) replace(e *entry, with *Record) {
	if e == nil {
		e = m.newEntry()
		m.entries.put(with.Key, e)
	} else if e.Mortal() {
		heap.Remove(&m.mortal, e.place)
	}
	e.Record = *with
	if e.Mortal() {
		heap.Push(&m.mortal, e)
	} else if e.State == Absent {
		m.entries.remove(e.Key)
		if len(m.spare) < maxSpare {
			m.spare = append(m.spare, e)
		}
	}
}

func (m *memory) newEntry() (e *entry) {
	last := len(m.spare) - 1
	if last < 0 {
		return new(entry)
	}
	e, m.spare[last], m.spare = m.spare[last], nil, m.spare[:last]
	return e
}

func (m *memory) Tidy(_ context.Context, changes iter.Seq[Change]) error {
	const turn = 256 // changes, before others get the lock
	now, done, step := m.now(), 0, new(Step)
	m.mu.Lock()
	defer m.mu.Unlock()
	for c := range changes {
		if err := m.apply(&c, step, now); err != nil {
			return err
		}
		if done++; done%turn == 0 {
			m.mu.Unlock()
			m.mu.Lock() // a waiter may cut in
		}
	}
	return nil
}

func (m *memory) Due(_ context.Context, limit int) ([]Key, error) {
	now := m.now()
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.mortal.appendDue(nil, 0, now, limit), nil
}

func (m *memory) Unfinished(context.Context) ([]Record, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.entries.unfinished(func(e *entry) *Record { return &e.Record }), nil
}

func (m *memory) Stats() Stats {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.tally.Total()
}

func (m *memory) Close() error { return nil }

// expiryHeap has the entry that expires first on top.
type expiryHeap []mortal

// mortal repeats its entry's expiry, so that ordering the heap reads only the heap.
type mortal struct {
	expires Instant
	*entry
}

// appendDue walks down from place for as long as entries are due.
func (h expiryHeap) appendDue(due []Key, place int, now Instant, limit int) []Key {
	if place >= len(h) || len(due) == limit || h[place].expires > now {
		return due
	}
	due = h.appendDue(append(due, h[place].Key), 2*place+1, now, limit)
	return h.appendDue(due, 2*place+2, now, limit)
}

func (h expiryHeap) Len() int           { return len(h) }
func (h expiryHeap) Less(i, j int) bool { return h[i].expires < h[j].expires }

func (h expiryHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].place, h[j].place = i, j
}

func (h *expiryHeap) Push(x any) {
	e, _ := x.(*entry)
	e.place = len(*h)
	*h = append(*h, mortal{e.Expires, e})
}

func (h *expiryHeap) Pop() any {
	*h = slices.Delete(*h, len(*h)-1, len(*h))
	if mostlyEmpty(len(*h), cap(*h)) {
		*h = append(expiryHeap(nil), *h...)
	}
	return nil
}
