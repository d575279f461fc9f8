package receiver

import (
	"context"
	"time"

	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

const (
	// roomStep is how much room a stream takes at a time, so that small chunks seldom
	// lock the quota.
	roomStep = 4 << 10
	// stallCheck is how often a blocked write is looked at.
	stallCheck = time.Second
	// maxStall is how long a write keeps its pool's slot while it waits for a caller
	// whose link is alive.
	maxStall = 30 * time.Second

	// A starved stream may take room until its peer holds so many eighths of the
	// limit. The larger share is for a stream whose caller has been seen to read it.
	starvedEighths     = 7
	starvedReadEighths = 10
)

// blockedWrite is a write that waits for its caller to read, or for room in the
// quota. The run's mutex guards it.
type blockedWrite struct {
	cost  int
	since time.Time
	check *time.Timer // calls checkStall; nil once the wait is over
	// interrupt ends a wait for room, and is nil unless there is one.
	interrupt context.CancelFunc
	probed    []*transport.Link // held, so that their peers' liveness is checked
	parked    bool              // the run has given up its slot
}

func inSteps(cost int) int { return (cost + roomStep - 1) / roomStep * roomStep }

func (o *output) windowFull() bool { return !o.keepAll && o.unacked >= protocol.Window }

// caughtUp reports whether the caller has acknowledged all that it is going to (spec S4).
func (o *output) caughtUp() bool { return !o.keepAll && o.unacked < protocol.AckCaughtUp }

func (o *output) waitsForRoom() bool { return o.blocked != nil && o.blocked.interrupt != nil }

// reserve takes the room of a chunk, and reports false if the chunk has to wait.
func (o *output) reserve(cost int) bool {
	if o.windowFull() || !o.makeRoom(cost) {
		return false
	}
	o.used += cost
	return true
}

// makeRoom reports whether the stream has room for a chunk, or could take it without waiting.
//
// A caller may leave some streams unread until others have ended, and the unread
// ones may have all the room. That would be a deadlock. So a starved stream whose
// caller has caught up gets room out of turn, for one chunk at a time.
func (o *output) makeRoom(cost int) bool {
	lacking := o.used + cost - o.room
	if lacking <= 0 {
		return true
	}
	more, eighths := inSteps(lacking), starvedEighths
	if o.acked > 0 {
		eighths = starvedReadEighths
	}
	switch {
	case o.hold.TryGrow(more):
		o.starved = false
	case !o.starved || !o.caughtUp() || !o.hold.GrowOutOfTurn(more, eighths):
		return false
	}
	o.room += more
	return true
}

// release gives back the room of chunks that have been freed.
func (o *output) release(cost int) {
	o.used -= cost
	if spare := o.room - inSteps(o.used); spare > 0 {
		o.room -= spare
		o.hold.Add(-spare)
	}
}

// awaitCredit returns when it has reserved the room of a chunk, or ctx has ended.
// It needs r.mu, and unlocks it while it waits.
func (r *Run) awaitCredit(ctx context.Context, cost int) {
	o, b := r.out, &blockedWrite{cost: cost, since: time.Now()}
	o.blocked, b.check = b, time.AfterFunc(stallCheck, func() { r.checkStall(b) })
	for ctx.Err() == nil && !o.reserve(cost) {
		if o.windowFull() {
			o.credit.Wait()
		} else {
			r.awaitChunkRoom(ctx, b)
		}
	}
	b.check.Stop()
	b.check = nil
	b.stopProbing()
	if b.parked {
		r.mu.Unlock()
		r.pool.Resume(ctx)
		r.mu.Lock()
	}
	o.blocked = nil
	o.credit.Broadcast()
}

// awaitChunkRoom waits in the quota's queue, until it has room or is interrupted.
// It needs r.mu, and unlocks it while it waits.
func (r *Run) awaitChunkRoom(ctx context.Context, b *blockedWrite) {
	ctx, interrupt := context.WithCancel(ctx)
	defer interrupt()
	b.interrupt = interrupt
	if b.parked {
		b.check.Reset(stallCheck) // It stops while a parked write waits for its caller.
	}
	o, more := r.out, inSteps(b.cost)
	r.mu.Unlock()
	err := o.hold.Grow(ctx, more)
	r.mu.Lock()
	b.interrupt = nil
	if err == nil {
		o.room += more
	}
}

// checkStall runs while a write is blocked. It keeps trying for room out of turn,
// because the quota tells nobody when that becomes possible.
func (r *Run) checkStall(b *blockedWrite) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if b.check == nil {
		return
	}
	o := r.out
	o.starved = true
	if o.waitsForRoom() && o.caughtUp() && o.makeRoom(b.cost) {
		b.interrupt()
	}
	if !b.parked {
		r.parkIfAbandoned(b)
	}
	if !b.parked || o.waitsForRoom() {
		b.check.Reset(stallCheck)
	}
}

// parkIfAbandoned frees the slot of a write whose caller has vanished or stopped
// reading, so that such streams cannot fill a pool. The handler is not told, because
// its caller may yet come back. It needs r.mu.
func (r *Run) parkIfAbandoned(b *blockedWrite) {
	b.stopProbing()
	for _, f := range r.followers {
		if link := f.session.link; !f.dropped && link.Err() == nil {
			link.Hold() // Otherwise a dead caller is noticed only after the idle limit.
			b.probed = append(b.probed, link)
		}
	}
	// A stream that only waits for room keeps its slot, or the whole queue would start.
	if len(b.probed) == 0 || time.Since(b.since) >= maxStall && r.out.unacked >= protocol.AckCaughtUp {
		b.parked = r.pool.Park()
	}
	if b.parked {
		b.stopProbing()
	}
}

func (b *blockedWrite) stopProbing() {
	for _, link := range b.probed {
		link.Release()
	}
	b.probed = nil
}
