package core

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/wilco-p2p/wilco/protocol"
)

// Steps is the named steps of one run. The zero value has none.
type Steps struct {
	mu    sync.Mutex
	byID  map[protocol.ID]*StepName
	taken bool
}

// StepName is the use of one name in a run. Calls with that name take turns (spec H9).
type StepName struct {
	turn      chan struct{}
	succeeded bool // guarded by turn
}

// Acquire waits for the turn of a step's name, and reports whether a call has already
// succeeded under it. Unless ctx ends first, Release must follow.
func (s *Steps) Acquire(ctx context.Context, id protocol.ID) (_ *StepName, succeeded bool, _ error) {
	name := s.name(id)
	select {
	case name.turn <- struct{}{}:
		return name, name.succeeded, nil
	case <-ctx.Done():
		return nil, false, ctx.Err()
	}
}

// Release ends the turn.
func (n *StepName) Release(succeeded bool) {
	n.succeeded = succeeded
	<-n.turn
}

func (s *Steps) name(id protocol.ID) *StepName {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byID[id] == nil {
		if s.byID == nil {
			s.byID = make(map[protocol.ID]*StepName)
		}
		s.byID[id] = &StepName{turn: make(chan struct{}, 1)}
	}
	return s.byID[id]
}

// IDs are those of the steps that the run has named.
func (s *Steps) IDs() []protocol.ID {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.byID) == 0 {
		return nil
	}
	return slices.Collect(maps.Keys(s.byID))
}

// Taken reports whether a step of the request may have run.
func (s *Steps) Taken() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.taken
}

// NoteTaken makes Taken true.
func (s *Steps) NoteTaken() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.taken = true
}
