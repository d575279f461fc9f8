package dedup

import (
	"context"
	"errors"
	"iter"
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

	mu           sync.Mutex
	entries      table[*entry]
	expiring     expiries
	usage        Usage
	roomEstimate roomEstimate
	absent       Record // never changes
	spare        []*entry
}

type entry struct {
	Record
	heapPosition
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
	err := c.Apply(step, before, now, &m.usage)
	if err == nil && step.Write {
		m.usage.Add(c.Caller, Growth(before, &step.After))
		m.replace(e, &step.After)
	}
	if full, ok := errors.AsType[*FullError](err); ok {
		m.roomEstimate.estimate(full, c.Caller, now, m.survey)
	}
	return err
}

func (m *memory) replace(e *entry, with *Record) {
	if e == nil {
		e = m.newEntry()
		m.entries.put(with.Key, e)
	} else if e.CanExpire() {
		m.expiring.remove(e)
	}
	e.Record = *with
	if e.CanExpire() {
		m.expiring.add(e)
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
	return m.expiring.due(now, limit), nil
}

func (m *memory) Unfinished(context.Context) ([]Record, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.entries.unfinished(func(e *entry) *Record { return &e.Record }), nil
}

func (m *memory) Stats() Stats {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.usage.Total()
}

func (m *memory) Close() error { return nil }
