package kv

import (
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// serialScheduler lets Pebble run one compaction at a time. Pebble's default does
// so too, but wakes ten times a second to see whether that limit has risen, which
// would keep an idle node from sleeping.
//
// Pebble calls TrySchedule under its own mutex, so mu is never held across a call to db.
type serialScheduler struct {
	db       pebble.DBForCompaction
	offering sync.WaitGroup // calls of db.Schedule that are under way

	mu      sync.Mutex
	taken   bool // a compaction has the permit, or is being offered it
	refused bool // Pebble has asked for the permit since the last offer began
	closed  bool
}

func (s *serialScheduler) Register(_ int, db pebble.DBForCompaction) { s.db = db }

func (s *serialScheduler) Unregister() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.offering.Wait()
}

func (s *serialScheduler) TrySchedule() (bool, pebble.CompactionGrantHandle) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.taken || s.closed {
		s.refused = true
		return false, nil
	}
	s.taken = true
	return true, s
}

// Done offers the permit to the next compaction. Pebble does not ask again once it
// has been refused, so a refusal during an offer calls for another offer.
func (s *serialScheduler) Done() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for again := true; again && !s.closed; again = s.refused {
		if s.offer() {
			return
		}
	}
	s.taken = false
}

// offer reports whether Pebble started a compaction. It unlocks mu while it asks.
func (s *serialScheduler) offer() bool {
	s.refused = false
	s.offering.Add(1)
	defer s.offering.Done()
	s.mu.Unlock()
	defer s.mu.Lock()
	return s.db.Schedule(s)
}

// The limit never changes, and compactions are not paced.

func (*serialScheduler) UpdateGetAllowedWithoutPermission()                {}
func (*serialScheduler) Started()                                          {}
func (*serialScheduler) MeasureCPU(pebble.CompactionGoroutineKind)         {}
func (*serialScheduler) CumulativeStats(pebble.CompactionGrantHandleStats) {}
