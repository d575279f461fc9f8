package monitor

import (
	"cmp"
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/internal/millis"
)

// maxSides bounds the spans of one trace, from all nodes together.
const maxSides = 2048

// side is a span, and the node that reported it.
type side struct {
	span
	at string
}

// hop is a call and its run. Either may be missing, but not both.
type hop struct {
	call, run *side
	children  []*hop
	laid      bool
}

// outer is the side that covers the most of the hop.
func (h *hop) outer() *side { return cmp.Or(h.call, h.run) }

func (h *hop) ends() (from, to string) {
	if h.call != nil {
		return h.call.at, h.call.Peer
	}
	return h.run.Peer, h.run.at
}

// join pairs each run with its call, and hangs each call under the run that
// made it. It returns all the hops, those with no parent first.
func join(sides []*side) []*hop {
	slices.SortStableFunc(sides, func(a, b *side) int { return cmp.Compare(a.Start, b.Start) })
	var hops []*hop
	for _, s := range sides {
		if s.Kind == node.EventCalled {
			hops = append(hops, &hop{call: s})
		}
	}
	byRun := map[uint64]*hop{}
	for _, s := range sides {
		if s.Kind != node.EventServed && s.Kind != node.EventDuplicate {
			continue
		}
		h := hopOf(s, hops)
		if h == nil {
			h = &hop{run: s}
			hops = append(hops, h)
		}
		// The last attempt is the one that counted, and a duplicate only joined it.
		byRun[s.ID] = h
		if s.Kind == node.EventServed {
			h.run = s
		}
	}
	var roots, rest []*hop
	for _, h := range hops {
		if parent := parentOf(h, hops, byRun); parent != nil {
			parent.children, rest = append(parent.children, h), append(rest, h)
		} else {
			roots = append(roots, h)
		}
	}
	return append(roots, rest...)
}

// hopOf finds the hop of a run. Calls with one key share a span's ID, and the
// first of them that reached the handler has the run.
func hopOf(run *side, hops []*hop) (found *hop) {
	for _, h := range hops {
		if from, to := h.ends(); from != run.Peer || to != run.at || h.outer().Request != run.Request {
			continue
		}
		if h.call == nil || h.call.ID == run.Parent && h.call.Attempts > 0 && !h.call.Replayed && h.call.Ran != node.RanNo {
			return h
		}
		found = cmp.Or(found, h)
	}
	return found
}

// parentOf finds the hop whose handler made h. A call's parent may be missing
// because its run has yet to end, or because it is a span of the program's own;
// then it is the latest hop into the same node that began before it.
func parentOf(h *hop, hops []*hop, byRun map[uint64]*hop) (found *hop) {
	if h.call == nil {
		return nil
	}
	if h.call.Parent == 0 || byRun[h.call.Parent] != nil {
		return byRun[h.call.Parent]
	}
	for _, other := range hops {
		_, to := other.ends()
		into := cmp.Or(other.run, other.call)
		if other != h && to == h.call.at && into.Start <= h.call.Start && (other.run == nil || h.call.Start <= into.end()) {
			found = other
		}
	}
	return found
}

// lay puts hops on one clock, that of the first.
func (t *Trace) lay(hops []*hop) {
	if len(hops) == 0 {
		return
	}
	zero := hops[0].outer().Start
	t.Start = time.Unix(0, zero).UTC()
	for _, h := range hops {
		t.place(h, 0, -zero)
	}
	var first, last Millis
	for _, h := range t.Hops {
		first, last = min(first, h.Start), max(last, h.Start+h.Took, h.Arrived+h.Queued+h.Worked)
	}
	for i := range t.Hops {
		h := &t.Hops[i]
		h.Start, h.Arrived = h.Start-first, h.Arrived-first
	}
	t.Start, t.Took = t.Start.Add(first.Duration()), last-first
}

// place adds h and its children. shift takes its caller's clock to the trace's.
func (t *Trace) place(h *hop, depth int, shift int64) {
	if h.laid {
		return
	}
	h.laid = true
	outer := h.outer()
	row := Hop{
		Request: outer.Request, Op: outer.Op, Depth: depth, Start: millis.Of(time.Duration(outer.Start + shift)), Took: millis.Of(outer.Took),
		Attempts: outer.Attempts, Replayed: outer.Replayed || outer.Kind == node.EventDuplicate,
		Code: outer.Code, Ran: outer.Ran, Message: outer.Message, Began: h.began(), Fallback: outer.Fallback,
	}
	row.From, row.To = h.ends()
	if !row.Replayed {
		row.Queued, row.Worked = cmp.Or(h.run, h.call).phases()
	}
	row.Arrived = row.Start + max(row.Took-row.Queued-row.Worked, 0)/2
	if h.run != nil {
		shift += h.skew()
		row.Arrived = millis.Of(time.Duration(h.run.Start + shift))
	}
	t.Hops = append(t.Hops, row)
	for _, child := range h.children {
		t.place(child, depth+1, shift)
	}
}

// phases are the time that a request spent queued and running.
func (s *span) phases() (queued, worked Millis) {
	switch gaveUp := s.Code == node.ErrDeadline || s.Code == node.ErrCancelled; {
	case s.Code == "" || s.Queued+s.Worked > 0:
	case s.Kind == node.EventServed && s.Ran != node.RanYes:
		return millis.Of(s.Took), 0 // it never got its turn
	case gaveUp && s.Ran == node.RanYes:
		return 0, millis.Of(s.Took) // all that its caller knows is that it was running
	}
	return millis.Of(s.Queued), millis.Of(s.Worked)
}

// skew takes the receiver's clock to the caller's. Where the two clocks are
// plainly apart, the run is put in the middle of its call.
func (h *hop) skew() int64 {
	if h.call == nil {
		return 0
	}
	slack := int64(h.call.Took - h.run.Took)
	lead := h.run.Start - h.call.Start
	// A run outlasts a call that gave up on it, or that joined it late.
	if lead >= 0 && (lead <= slack || h.call.Code != "" && lead <= int64(h.call.Took)) {
		return 0
	}
	return max(slack, 0)/2 - lead
}

// began reports whether a failure began at h. If h ran out of time while a child
// was failing too, the failure began at the child.
func (h *hop) began() bool {
	s := h.outer()
	if s.Code == "" || s.Code == node.ErrCancelled || s.Origin != "" {
		return false
	}
	return s.Code != node.ErrDeadline || !slices.ContainsFunc(h.children, func(child *hop) bool {
		return child.outer().Code == node.ErrDeadline && child.outer().Fallback == ""
	})
}
