package monitor

import (
	"cmp"
	"slices"
	"sync"

	"github.com/wilco-p2p/wilco/node"
)

const (
	// keptSuccesses and keptFailures are apart, so that a busy node's successes
	// do not push out the failure that someone is about to look up.
	keptSuccesses = 8192
	keptFailures  = 2048
	// maxSpans bounds one node's part of a trace.
	maxSpans = 256
	// recentOfASort is how many requests of one peer, operation and outcome are offered to trace.
	recentOfASort = 4
)

// ring keeps the last items that were added, and grows only as far as it must.
type ring[T any] struct {
	items []T
	next  int // the oldest, once it is full
}

func (r *ring[T]) add(item *T, size int) {
	if len(r.items) < size {
		r.items = append(r.items, *item)
		return
	}
	r.items[r.next] = *item
	r.next = (r.next + 1) % size
}

// backward yields the newest first.
func (r *ring[T]) backward(yield func(*T) bool) {
	for i := len(r.items) - 1; i >= 0; i-- {
		if !yield(&r.items[(r.next+i)%len(r.items)]) {
			return
		}
	}
}

// history is a node's recent spans. It has no index: writing is on the path of
// every call, and reading is rare.
type history struct {
	mu                  sync.Mutex
	successes, failures ring[span]
}

func (h *history) add(s *span) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if s.troubled() {
		h.failures.add(s, keptFailures)
	} else {
		h.successes.add(s, keptSuccesses)
	}
}

// last returns the newest failures that match, and then the newest successes,
// up to limit of each.
func (h *history) last(limit int, match func(*span) bool) (found []span) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, r := range []*ring[span]{&h.failures, &h.successes} {
		full := len(found) + limit
		for s := range r.backward {
			if match(s) {
				if found = append(found, *s); len(found) == full {
					break
				}
			}
		}
	}
	return found
}

// withFallbacks marks the calls that a fallback stood in for.
func (h *history) withFallbacks(spans []span) []span {
	failed := map[node.ID]*span{}
	for i := range spans {
		if s := &spans[i]; s.Kind == node.EventCalled && s.Code != "" {
			failed[s.Request] = s
		}
	}
	if len(failed) > 0 {
		for _, f := range h.last(maxSpans, func(s *span) bool { return s.Kind == node.EventFallback && failed[s.Request] != nil }) {
			failed[f.Request].Fallback = f.Fallback
		}
	}
	return spans
}

func (h *history) lastCalls(limit int) []span {
	return h.withFallbacks(h.last(limit, func(s *span) bool { return s.Kind == node.EventCalled }))
}

// recent are the last few requests of each sort with which a trace may begin, so
// that a frequent operation hides no other.
func (h *history) recent() []span {
	type sort struct {
		kind     node.EventKind
		peer, op string
		troubled bool
	}
	counts := map[sort]int{}
	entries := h.last(maxSpans, func(s *span) bool {
		return s.Kind == node.EventCalled && !s.Nested || s.Kind == node.EventServed && !s.Code.Retryable()
	})
	return h.withFallbacks(slices.DeleteFunc(entries, func(s span) bool {
		key := sort{s.Kind, s.Peer, s.Op, s.troubled()}
		counts[key]++
		return counts[key] > recentOfASort
	}))
}

// spansOf returns this node's part of the trace that id names, or that the
// request id belongs to.
func (m *Monitor) spansOf(id node.ID) []span {
	callLog := m.callLog.read()
	find := func(limit int, match func(*span) bool) []span {
		found := m.history.withFallbacks(m.history.last(limit, match))
		for i := range callLog {
			if match(&callLog[i]) {
				found = append(found, callLog[i])
			}
		}
		slices.SortFunc(found, func(a, b span) int { return cmp.Compare(b.end(), a.end()) })
		return found[:min(len(found), limit)]
	}
	newest := find(1, func(s *span) bool { return !s.Trace.IsZero() && (s.Trace == id || s.Request == id) })
	if len(newest) == 0 {
		return nil
	}
	return find(maxSpans, func(s *span) bool { return s.Trace == newest[0].Trace })
}
