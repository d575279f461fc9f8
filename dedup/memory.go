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

// memory is a Store that allocates once per record.
type memory struct {
	id     protocol.ID
	opened time.Time

	mu      sync.Mutex
	entries table[*entry]
	mortal  expiryHeap
	tally   Tally
}

type entry struct {
	Record
	place int // in the heap, while Mortal
}

func (m *memory) ID() protocol.ID { return m.id }

func (m *memory) now() Instant { return Instant(time.Since(m.opened)) }

func (m *memory) Update(_ context.Context, c Change) (Step, error) {
	now := m.now()
	m.mu.Lock()
	defer m.mu.Unlock()
	e, before := m.entries.get(c.Key), &Record{}
	if e != nil {
		before = &e.Record
	}
	step, err := c.Apply(before, now, &m.tally)
	if err == nil && step.Write {
		m.tally.Add(c.Caller, Growth(before, &step.After))
		m.replace(e, &step.After)
	}
	return step, err
}

func (m *memory) replace(e *entry, with *Record) {
	if e == nil {
		e = new(entry)
		m.entries.put(with.Key, e)
	} else if e.Mortal() {
		heap.Remove(&m.mortal, e.place)
	}
	e.Record = *with
	if e.Mortal() {
		heap.Push(&m.mortal, e)
	} else if e.State == Absent {
		m.entries.remove(e.Key)
	}
}

func (m *memory) Tidy(ctx context.Context, changes iter.Seq[Change]) error {
	return applyEach(ctx, m, changes)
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
type expiryHeap []*entry

// appendDue walks down from place for as long as entries are due.
func (h expiryHeap) appendDue(due []Key, place int, now Instant, limit int) []Key {
	if place >= len(h) || len(due) == limit || h[place].Expires > now {
		return due
	}
	due = h.appendDue(append(due, h[place].Key), 2*place+1, now, limit)
	return h.appendDue(due, 2*place+2, now, limit)
}

func (h expiryHeap) Len() int           { return len(h) }
func (h expiryHeap) Less(i, j int) bool { return h[i].Expires < h[j].Expires }

func (h expiryHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].place, h[j].place = i, j
}

func (h *expiryHeap) Push(x any) {
	e, _ := x.(*entry)
	e.place = len(*h)
	*h = append(*h, e)
}

func (h *expiryHeap) Pop() any {
	*h = slices.Delete(*h, len(*h)-1, len(*h))
	if mostlyEmpty(len(*h), cap(*h)) {
		*h = append(expiryHeap(nil), *h...)
	}
	return nil
}
