package simulation

import (
	"maps"
	"slices"
	"sync"
	"testing"
)

// The kinds of request that have a floor, beside the ways to ask.
const (
	kindGroup   = "call to a group"
	kindHedged  = "hedged call"
	kindParent  = "request with steps"
	kindLong    = "request on a long path"
	kindBacklog = "request in a backlog"
)

// floors is the least percentage of each kind of request that must succeed. The
// rest are planned to fail or to be cancelled, or meet a fault. The floors stand
// guard over the excuses, which could otherwise grow to cover a node that does nothing.
var floors = map[string]int{
	byCall: 40, byStream: 40, bySend: 45, byStep: 60,
	kindGroup: 40, kindHedged: 35, kindParent: 25, kindLong: 15, kindBacklog: 60,
}

// The events without which some check would have nothing to judge.
const (
	sawHedge    = "hedge sent"
	sawReplay   = "step answered in a second run"
	sawTakeover = "run taken over by another member"
	sawTornSync = "fault: power loss inside a sync"
	sawRollback = "fault: " + string(rollback)
)

// fullRun is how many seeds must reach every floor and show every event. In fewer,
// one unlucky seed could decide a floor.
const fullRun = 300

// totals counts what happened over all seeds.
type totals struct {
	counting         sync.Mutex
	seeds            int
	events           map[string]int
	ended, succeeded map[string]int // by kind
}

func newTotals() *totals {
	return &totals{events: map[string]int{}, ended: map[string]int{}, succeeded: map[string]int{}}
}

func (s *totals) see(event string) {
	s.counting.Lock()
	defer s.counting.Unlock()
	s.events[event]++
}

// score counts a report under each kind that it is of.
func (w *world) score(j *job, r *report) {
	w.see(r.by + ": " + r.outcome())
	if r.ask == nil {
		return
	}
	for kind, is := range map[string]bool{
		r.by: !j.backlog, kindGroup: j.peer == group, kindHedged: j.hedge > 0, kindParent: len(j.steps) > 0,
		kindLong: w.weather == longHaul, kindBacklog: j.backlog,
	} {
		if !is {
			continue
		}
		w.ended[kind]++
		if r.err == nil {
			w.succeeded[kind]++
		}
	}
}

// check applies the floors. unbiased means that no feature was forced on the seeds.
func (s *totals) check(t *testing.T, unbiased bool) {
	t.Helper()
	for _, event := range slices.Sorted(maps.Keys(s.events)) {
		t.Logf("%8d %s", s.events[event], event)
	}
	full := unbiased && s.seeds >= fullRun
	for _, kind := range slices.Sorted(maps.Keys(floors)) {
		ended, succeeded := s.ended[kind], s.succeeded[kind]
		t.Logf("%8d of %d succeeded: %s", succeeded, ended, kind)
		if full && 100*succeeded <= floors[kind]*ended {
			t.Errorf("too few successes: %s: %d of %d, and the floor is %d%%", kind, succeeded, ended, floors[kind])
		}
	}
	for _, event := range []string{sawHedge, sawReplay, sawTakeover, sawTornSync, sawRollback} {
		if full && s.events[event] == 0 {
			t.Errorf("%d seeds had no %s", s.seeds, event)
		}
	}
}
