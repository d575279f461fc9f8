package policy

import "context"

// Hold is the bytes of one request or reply under a Quota. Its methods are safe
// for concurrent use, and it must not be copied once one has been called.
type Hold struct {
	quota *Quota
	owner string
	op    string
	hops  int
	began Kind

	// The quota's mutex guards these.
	kind      Kind
	overdrawn bool
	released  bool
	size      int
	before    int // its size when it was last within the limits, if it is overdrawn
}

// Hold returns an empty hold. hops is how many its chain of calls has left.
func (q *Quota) Hold(owner string, kind Kind, hops int) Hold {
	return Hold{quota: q, owner: owner, began: kind, kind: kind, hops: hops}
}

// Expect returns an empty hold for a reply that op is expected to make. An
// owner's operations take turns at the room.
func (q *Quota) Expect(owner, op string, hops int) *Hold {
	return &Hold{quota: q, owner: owner, op: op, began: Expected, kind: Expected, hops: hops}
}

// Admit takes room for a peer's request, which cannot wait for it, and reports
// whether there was any. An urgent request may pass the limits by half.
func (h *Hold) Admit(size int, urgent bool) bool {
	q := h.quota
	ownerLimit, nodeLimit := q.ownerLimit, q.nodeLimit
	if urgent {
		ownerLimit, nodeLimit = ownerLimit+ownerLimit/2, nodeLimit+nodeLimit/2
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	a := q.open(h.owner)
	ownerHolds, nodeHolds := a.held(), q.node.held()
	if urgent { // Replies may be over the limits, and a CANCEL is a way to end them.
		ownerHolds, nodeHolds = a.bytes[Request], q.node.bytes[Request]
	}
	if ownerHolds+size > ownerLimit || nodeHolds+size > nodeLimit {
		q.tidy(a)
		return false
	}
	q.add(a, h, size)
	return true
}

// TryGrow adds to the hold if it can do so without waiting.
func (h *Hold) TryGrow(more int) bool {
	q := h.quota
	q.mu.Lock()
	defer q.mu.Unlock()
	a := q.open(h.owner)
	defer q.tidy(a)
	return h.tryGrow(a, more)
}

func (h *Hold) tryGrow(a *account, more int) bool {
	return (h.overdrawn || a.queues[h.class(more)] == nil) && h.quota.take(a, h, more)
}

func (h *Hold) class(more int) class {
	return class{kind: h.kind, op: h.op, hops: h.hops, eighths: eighths(h.size + more), growing: h.size > 0}
}

// Grow waits for room, and adds to the hold. It fails with the cause of ctx, or
// with ErrQueueFull if too many requests are waiting.
func (h *Hold) Grow(ctx context.Context, more int) error {
	if h.TryGrow(more) {
		return nil
	}
	return h.GrowBy(ctx, func() int { return more })
}

// GrowBy is Grow by an amount that may change during the wait. It calls more
// with the quota locked.
func (h *Hold) GrowBy(ctx context.Context, more func() int) error {
	c, err := h.claim(more)
	if c == nil {
		return err
	}
	select {
	case <-c.granted:
		return nil
	case <-ctx.Done():
	}
	q := h.quota
	q.mu.Lock()
	defer q.mu.Unlock()
	if c.place == nil {
		return nil
	}
	a := q.open(h.owner)
	q.dequeue(a, c)
	q.tidy(a)
	q.wake()
	return context.Cause(ctx)
}

// claim returns nil if there is nothing to wait for.
func (h *Hold) claim(more func() int) (*claim, error) {
	q := h.quota
	q.mu.Lock()
	defer q.mu.Unlock()
	a, size := q.open(h.owner), more()
	defer q.tidy(a)
	switch {
	case h.tryGrow(a, size):
		return nil, nil
	case h.kind != Reply && a.waiting >= maxWaiting:
		return nil, ErrQueueFull
	}
	c := &claim{hold: h, more: more, class: h.class(size), granted: make(chan struct{})}
	q.enqueue(a, c)
	return c, nil
}

// Insist adds to the hold out of turn, unless its owner or the node would then hold
// more than so many eighths of its limit. It reports whether it did.
func (h *Hold) Insist(more, eighths int) bool {
	q := h.quota
	q.mu.Lock()
	defer q.mu.Unlock()
	a := q.open(h.owner)
	defer q.tidy(a)
	if h.released || a.held()+more > q.ownerLimit/8*eighths || q.node.held()+more > q.nodeLimit/8*eighths {
		return false
	}
	q.add(a, h, more)
	return true
}

// Settle replaces what was expected with the size of the reply itself, whatever the limits.
func (h *Hold) Settle(size int) {
	q := h.quota
	q.mu.Lock()
	defer q.mu.Unlock()
	a, expected := q.open(h.owner), h.size
	q.add(a, h, -expected)
	h.kind = Reply
	q.add(a, h, expected)
	q.tidy(a)
	h.resize(size)
}

// Lapse gives back what was expected, unless the reply has come.
func (h *Hold) Lapse() {
	h.quota.mu.Lock()
	defer h.quota.mu.Unlock()
	if h.kind == Expected {
		h.resize(0)
	}
}

// Add counts bytes that are in memory already, whatever the limits. A negative
// delta gives bytes back.
func (h *Hold) Add(delta int) {
	h.quota.mu.Lock()
	defer h.quota.mu.Unlock()
	h.resize(max(h.size+delta, 0))
}

// Shrink gives back all but size bytes.
func (h *Hold) Shrink(size int) {
	h.quota.mu.Lock()
	defer h.quota.mu.Unlock()
	h.resize(min(h.size, size))
}

// Release gives back everything, for good: whatever is added later is not counted.
func (h *Hold) Release() {
	h.quota.mu.Lock()
	defer h.quota.mu.Unlock()
	h.resize(0)
	h.released = true
}

func (h *Hold) resize(size int) {
	q, delta := h.quota, size-h.size
	if h.released || delta == 0 && (size > 0 || !h.overdrawn) {
		return
	}
	a := q.open(h.owner)
	if delta > 0 && !h.overdrawn && !q.fits(a, h, delta) {
		q.overdraw(a, h)
	}
	q.add(a, h, delta)
	if h.overdrawn && (size <= h.before || q.fits(a, h, 0)) {
		q.endOverdraft(a, h)
	}
	q.tidy(a)
	if delta <= 0 {
		q.wake()
	}
}

// Size is what the hold has now.
func (h *Hold) Size() int {
	h.quota.mu.Lock()
	defer h.quota.mu.Unlock()
	return h.size
}

// Wanted reports whether anyone waits for room that the hold has: its own owner, or
// others because the node is short. Nobody waits for a small hold.
func (h *Hold) Wanted() bool {
	q := h.quota
	q.mu.Lock()
	defer q.mu.Unlock()
	return h.size > Small &&
		(q.accounts[h.owner].waiting > 0 || len(q.short) > 0 && q.node.held()+q.node.bytes[Expected] >= q.nodeLimit/2)
}
