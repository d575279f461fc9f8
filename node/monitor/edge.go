package monitor

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/wilco-p2p/wilco/node"
)

// keptSamples is how many of an edge's latest requests its percentiles cover.
const keptSamples = 1024

// edge counts the requests of one operation, to or from one peer. The calling
// side also has one with no operation, for the breaker of the whole peer.
type edge struct {
	edgeKey
	address string // at which the peer was first called

	mu      sync.Mutex
	totals  totals
	seconds [60]second // a ring, indexed by Unix time
	samples ring[sample]
}

// totals are an edge's counts since the start.
type totals struct {
	requests uint64
	// others are keyed by members of closed sets: kinds, codes and states.
	others map[counter]uint64
	phases [len(phaseNames)]histogram
}

// counter is a kind of event and its detail.
type counter struct {
	kind       node.EventKind
	detail     string
	downstream bool
}

// second is what ended within one second.
type second struct {
	at                                     int64
	requests, errors, downstream, degraded int
	// began counts the failures that did not come from downstream, but for
	// cancels, and code is the last one's.
	began int
	code  node.Code
}

type sample struct {
	at   int64 // in Unix seconds
	took time.Duration
}

// The phases of a request. Only a caller can tell the time on the wire.
const (
	phaseTotal = iota
	phaseQueue
	phaseRun
	phaseWire
)

var phaseNames = [...]string{"total", "queue", "run", "wire"}

// bounds reach from a call on loopback to an agent's long task.
var bounds = [...]time.Duration{
	250 * time.Microsecond, time.Millisecond, 5 * time.Millisecond, 25 * time.Millisecond, 100 * time.Millisecond,
	250 * time.Millisecond, time.Second, 2500 * time.Millisecond, 10 * time.Second, 30 * time.Second,
	2 * time.Minute, 10 * time.Minute, time.Hour,
}

type histogram struct {
	buckets [len(bounds) + 1]uint64
	seconds float64
}

func (h *histogram) add(d time.Duration) {
	i := 0
	for i < len(bounds) && d > bounds[i] {
		i++
	}
	h.buckets[i]++
	h.seconds += d.Seconds()
}

func (g *edge) count(e *node.Event) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch e.Kind {
	case node.EventAccepted:
	case node.EventCalled, node.EventServed:
		g.end(e)
	case node.EventFallback:
		g.second(time.Now().Unix()).degraded++
		fallthrough
	default:
		g.bump(counter{kind: e.Kind, detail: e.State})
	}
}

func (g *edge) bump(c counter) {
	if g.totals.others == nil {
		g.totals.others = map[counter]uint64{}
	}
	g.totals.others[c]++
}

func (g *edge) second(at int64) *second {
	s := &g.seconds[uint64(at)%uint64(len(g.seconds))]
	if s.at != at {
		*s = second{at: at}
	}
	return s
}

func (g *edge) end(e *node.Event) {
	now := g.second(e.Start.Add(e.Took).Unix())
	now.requests++
	g.totals.requests++
	if err := e.Err; err != nil {
		g.bump(counter{e.Kind, string(err.Code), err.Origin != nil})
		now.errors++
		if err.Origin != nil {
			now.downstream++
		} else if err.Code != node.ErrCancelled {
			now.began, now.code = now.began+1, err.Code
		}
	}
	// Refusals and replays are quick, and would hide how long the work takes.
	if e.Replayed || e.Err != nil && e.Err.Ran != node.RanYes && e.Err.Code != node.ErrDeadline {
		return
	}
	g.samples.add(&sample{now.at, e.Took}, keptSamples)
	phases := &g.totals.phases
	phases[phaseTotal].add(e.Took)
	switch {
	case e.Err == nil || e.Queued+e.Worked > 0:
	case e.Kind == node.EventServed && e.Err.Ran != node.RanYes:
		phases[phaseQueue].add(e.Took) // it never got its turn
		return
	case e.Err.Code == node.ErrDeadline || e.Err.Code == node.ErrCancelled:
		return // no result came to say where the time went
	}
	phases[phaseQueue].add(e.Queued)
	phases[phaseRun].add(e.Worked)
	if e.Kind == node.EventCalled {
		phases[phaseWire].add(max(e.Took-e.Queued-e.Worked, 0))
	}
}

// snapshot is a copy of an edge's counts.
type snapshot struct {
	totals
	seconds [60]second
	samples []sample
}

func (g *edge) snapshot() *snapshot {
	g.mu.Lock()
	defer g.mu.Unlock()
	t := &snapshot{g.totals, g.seconds, slices.Clone(g.samples.items)}
	t.others = maps.Clone(t.others)
	return t
}
