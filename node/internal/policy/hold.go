package policy

import "context"

// Hold is the bytes of one request or reply under a Quota. Its methods are safe
// for concurrent use, and it must not be copied once one has been called.
type Hold struct {
	quota *Quota
	owner string
	op    string // set only for an Expected hold
	hops  int
	// initialKind differs from kind once an Expected hold has become a Reply.
	initialKind Kind

	// The quota's mutex guards these.
	kind      Kind
	overdrawn bool
	released  bool
	size      int
	// sizeBeforeOverdraft is meaningful only while the hold is overdrawn.
	sizeBeforeOverdraft int
}

// Hold returns an empty hold. hops is how many receivers its chain of calls may
// still reach.
func (q *Quota) Hold(owner string, kind Kind, hops int) Hold {
	return Hold{quota: q, owner: owner, initialKind: kind, kind: kind, hops: hops}
}

// Expect returns an empty hold for a reply that op is expected to make. An
// owner's operations take turns at the room.
func (q *Quota) Expect(owner, op string, hops int) *Hold {
	return &Hold{quota: q, owner: owner, op: op, initialKind: Expected, kind: Expected, hops: hops}
}

// Admit takes room for a peer's message, and reports whether there was any. It never
// waits, because it runs on a link's reader. An urgent message may pass the limits by half.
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
		q.closeIfUnused(a)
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
	defer q.closeIfUnused(a)
	return h.tryGrow(a, more)
}

func (h *Hold) tryGrow(a *account, more int) bool {
	return (h.overdrawn || a.queues[h.queueKey(more)] == nil) && h.quota.take(a, h, more)
}

func (h *Hold) queueKey(more int) queueKey {
	return queueKey{kind: h.kind, op: h.op, hops: h.hops, eighths: eighths(h.size + more), growing: h.size > 0}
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
	w, err := h.growOrEnqueue(more)
	if w == nil {
		return err
	}
	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
	}
	q := h.quota
	q.mu.Lock()
	defer q.mu.Unlock()
	if w.place == nil {
		return nil
	}
	a := q.open(h.owner)
	q.dequeue(a, w)
	q.closeIfUnused(a)
	q.wake()
	return context.Cause(ctx)
}

// growOrEnqueue returns no waiter if the hold could grow at once.
func (h *Hold) growOrEnqueue(more func() int) (*roomWaiter, error) {
	q := h.quota
	q.mu.Lock()
	defer q.mu.Unlock()
	a, size := q.open(h.owner), more()
	defer q.closeIfUnused(a)
	switch {
	case h.tryGrow(a, size):
		return nil, nil
	case h.kind != Reply && a.waiting >= maxWaiting:
		return nil, ErrQueueFull
	}
	w := &roomWaiter{hold: h, more: more, key: h.queueKey(size), granted: make(chan struct{})}
	q.enqueue(a, w)
	return w, nil
}

// GrowOutOfTurn adds to the hold, ahead of any queue and beyond its share. It reports
// false if its owner or the node would then hold more than so many eighths of its limit.
func (h *Hold) GrowOutOfTurn(more, eighths int) bool {
	q := h.quota
	q.mu.Lock()
	defer q.mu.Unlock()
	a := q.open(h.owner)
	defer q.closeIfUnused(a)
	if h.released || a.held()+more > q.ownerLimit/8*eighths || q.node.held()+more > q.nodeLimit/8*eighths {
		return false
	}
	q.add(a, h, more)
	return true
}

// SetReply turns an Expected hold into a Reply of this size, whatever the limits.
func (h *Hold) SetReply(size int) {
	q := h.quota
	q.mu.Lock()
	defer q.mu.Unlock()
	a, expected := q.open(h.owner), h.size
	q.add(a, h, -expected)
	h.kind = Reply
	q.add(a, h, expected)
	q.closeIfUnused(a)
	h.resize(size)
}

// DropExpected empties an Expected hold. It does nothing once the hold is a Reply.
func (h *Hold) DropExpected() {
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

// Release gives back everything. Whatever is added afterwards is not counted.
func (h *Hold) Release() {
	h.quota.mu.Lock()
	defer h.quota.mu.Unlock()
	h.resize(0)
	h.released = true
}

// resize sets the size, whatever the limits. It needs the quota's mutex.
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
	repaid := h.overdrawn && (size <= h.sizeBeforeOverdraft || q.fits(a, h, 0))
	if repaid {
		q.endOverdraft(a, h)
	}
	q.closeIfUnused(a)
	if delta <= 0 || repaid {
		q.wake()
	}
}

// Size is what the hold has now.
func (h *Hold) Size() int {
	h.quota.mu.Lock()
	defer h.quota.mu.Unlock()
	return h.size
}

// Wanted reports whether giving back the hold's room could help a waiter: one of the
// same owner, or of any owner if the node is half full. It is false for a small hold.
func (h *Hold) Wanted() bool {
	q := h.quota
	q.mu.Lock()
	defer q.mu.Unlock()
	return h.size > small &&
		(q.accounts[h.owner].waiting > 0 || len(q.blocked) > 0 && q.node.held()+q.node.bytes[Expected] >= q.nodeLimit/2)
}
