package policy

import "context"

// Hold is the bytes of one request or reply under a Quota. Its methods are safe
// for concurrent use, and it must not be copied once one has been called.
type Hold struct {
	quota *Quota
	owner string
	op    string
	depth int
	kind  Kind

	// The quota's mutex guards these.
	overdrawn bool
	released  bool
	size      int
	before    int // its size when it was last within the limits, if it is overdrawn
}

// Hold returns an empty hold. depth is how many calls lie above this one in its chain.
func (q *Quota) Hold(owner string, kind Kind, depth int) Hold {
	return Hold{quota: q, owner: owner, kind: kind, depth: depth}
}

// Expect returns an empty hold for a reply that op is expected to make. An
// owner's operations take turns at the room.
func (q *Quota) Expect(owner, op string, depth int) Hold {
	return Hold{quota: q, owner: owner, op: op, kind: Expected, depth: depth}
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
	return class{kind: h.kind, op: h.op, depth: h.depth, eighths: eighths(h.size + more), growing: h.size > 0}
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
	case h.kind == Request && a.waiting >= maxWaiting:
		return nil, ErrQueueFull
	}
	c := &claim{hold: h, more: more, class: h.class(size), granted: make(chan struct{})}
	q.enqueue(a, c)
	return c, nil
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

// Wanted reports who waits for room that the hold has: its own owner, or others
// because the node is short. Nobody waits for a small hold.
func (h *Hold) Wanted() (byOwner, byOthers bool) {
	q := h.quota
	q.mu.Lock()
	defer q.mu.Unlock()
	if h.size <= Small {
		return false, false
	}
	others := len(q.short)
	if byOwner = q.accounts[h.owner].waiting > 0; byOwner {
		others--
	}
	return byOwner, others > 0 && q.node.held() >= q.nodeLimit/2
}

// Reservation is what a node holds for one request of a local client.
type Reservation struct{ Request, Reply Hold }

type reservationKey struct{}

// Context makes the replies to calls that are made with it count against r.Reply.
func (r *Reservation) Context(ctx context.Context) context.Context {
	return context.WithValue(ctx, reservationKey{}, r)
}

// ReservationOf is the reservation that made ctx, or nil.
func ReservationOf(ctx context.Context) *Reservation {
	r, _ := ctx.Value(reservationKey{}).(*Reservation)
	return r
}

// Reserve returns an empty reservation. All local clients count as one owner,
// which is no peer.
func (q *Quota) Reserve(depth int) *Reservation {
	const local = ""
	return &Reservation{q.Hold(local, Request, depth), q.Hold(local, Reply, depth)}
}

// Size is what the reservation has now.
func (r *Reservation) Size() int {
	r.Request.quota.mu.Lock()
	defer r.Request.quota.mu.Unlock()
	return r.Request.size + r.Reply.size
}

// Wanted reports whether anyone waits for room that the reservation has.
func (r *Reservation) Wanted() bool {
	for _, h := range []*Hold{&r.Request, &r.Reply} {
		if byOwner, byOthers := h.Wanted(); byOwner || byOthers {
			return true
		}
	}
	return false
}

// Release gives back everything.
func (r *Reservation) Release() {
	r.Request.Release()
	r.Reply.Release()
}
