package dedup

import (
	"container/heap"
	"slices"
)

// expiries finds the entries whose time is up. Most are forgotten before
// a sweep comes, so only a sweep puts them in order.
type expiries struct {
	fresh   expiryHeap // in no order
	ordered expiryHeap
}

// heapPosition is an entry's place in expiries.
type heapPosition struct {
	place   int
	ordered bool
}

func (x *expiries) add(e *entry) {
	e.ordered = false
	x.fresh.Push(e)
}

func (x *expiries) remove(e *entry) {
	if e.ordered {
		heap.Remove(&x.ordered, e.place)
		return
	}
	x.fresh.Swap(e.place, len(x.fresh)-1)
	x.fresh.Pop()
}

func (x *expiries) order() {
	for _, m := range x.fresh {
		m.ordered = true
		heap.Push(&x.ordered, m.entry)
	}
	x.fresh = nil
}

func (x *expiries) due(now Instant, limit int) []Key {
	x.order()
	return x.ordered.appendDue(nil, 0, now, limit)
}

// expiryHeap has the entry that expires first on top.
type expiryHeap []heapItem

// heapItem repeats its entry's expiry, so that ordering the heap reads only the heap.
type heapItem struct {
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
	*h = append(*h, heapItem{e.Expires, e})
}

func (h *expiryHeap) Pop() any {
	*h = slices.Delete(*h, len(*h)-1, len(*h))
	if mostlyEmpty(len(*h), cap(*h)) {
		*h = append(expiryHeap(nil), *h...)
	}
	return nil
}
