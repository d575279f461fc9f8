package node

import (
	"context"
	"time"

	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

const (
	// roomStep is how much room a stream takes at a time, so that tokens seldom touch the quota.
	roomStep = 4 << 10
	// stallCheck is how often a write that waits is looked at.
	stallCheck = time.Second
	// maxStall is how long a write keeps its pool's slot while it waits for a caller
	// whose link is alive.
	maxStall = 30 * time.Second
)

// blockedWrite is a write that waits for its caller or for room. The run's mutex guards it.
type blockedWrite struct {
	since time.Time
	check *time.Timer // nil once the wait is over
	// interrupt ends a wait for room, if there is one.
	interrupt context.CancelFunc
	probed    []*transport.Link
	parked    bool // the run has given up its slot
}

func inSteps(cost int) int { return (cost + roomStep - 1) / roomStep * roomStep }

func (o *output) windowFull() bool { return !o.whole && o.unacked >= protocol.Window }

// caughtUp reports whether the caller has read all that it would acknowledge.
func (o *output) caughtUp() bool { return !o.whole && o.unacked < ackCaughtUp }

// reserve takes the room of a chunk, if it can be written now.
//
// A caller may leave some streams unread until others have ended, and the unread
// ones may have all the room. So a starved stream whose caller has caught up gets
// one chunk at a time from a reserve. One that is known to be read may even pass
// the limit, by a quarter.
func (o *output) reserve(cost int) bool {
	if o.windowFull() {
		return false
	}
	if lacking := o.used + cost - o.room; lacking > 0 {
		more, eighths := inSteps(lacking), 7
		if o.acked > 0 {
			eighths = 10
		}
		switch {
		case o.hold.TryGrow(more):
			o.starved = false
		case !o.starved || !o.caughtUp() || !o.hold.Insist(more, eighths):
			return false
		}
		o.room += more
	}
	o.used += cost
	return true
}

// release gives back the room of chunks that have gone.
func (o *output) release(cost int) {
	o.used -= cost
	if spare := o.room - inSteps(o.used); spare > 0 {
		o.room -= spare
		o.hold.Add(-spare)
	}
}

// reconsider has a write that waits for room try again, if it may now need none.
func (o *output) reconsider() {
	if b := o.blocked; b != nil && b.interrupt != nil && o.caughtUp() {
		b.interrupt()
	}
}

// awaitCredit returns when it has reserved the room of a chunk, or ctx has ended.
// It needs r.mu, and lets go of it meanwhile.
func (r *run) awaitCredit(ctx context.Context, cost int) {
	o, b := r.out, &blockedWrite{since: time.Now()}
	o.blocked, b.check = b, time.AfterFunc(stallCheck, func() { r.checkStall(b) })
	for ctx.Err() == nil && !o.reserve(cost) {
		if o.windowFull() {
			o.credit.Wait()
			continue
		}
		wait, interrupt := context.WithCancel(ctx)
		b.interrupt = interrupt
		r.mu.Unlock()
		err := o.hold.Grow(wait, inSteps(cost))
		r.mu.Lock()
		interrupt()
		b.interrupt = nil
		if err == nil {
			o.room += inSteps(cost)
		}
	}
	b.stopChecking()
	if b.parked {
		r.mu.Unlock()
		r.pool.Resume(ctx)
		r.mu.Lock()
	}
	o.blocked = nil
	o.credit.Broadcast()
}

// checkStall frees the slot of a write whose caller has vanished or stopped reading,
// so that such streams cannot hold a whole pool. The handler is not told: its caller
// may yet come back.
func (r *run) checkStall(b *blockedWrite) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if b.check == nil {
		return
	}
	if o := r.out; !o.starved {
		o.starved = true
		o.reconsider()
	}
	b.stopProbing()
	for _, f := range r.followers {
		if link := f.session.link; !f.dropped && link.Err() == nil {
			link.Hold() // Otherwise a dead caller is noticed only after the idle limit.
			b.probed = append(b.probed, link)
		}
	}
	// A stream that only waits for room keeps its slot, or the whole queue would start.
	if len(b.probed) == 0 || time.Since(b.since) >= maxStall && r.out.unacked >= ackCaughtUp {
		b.parked = r.pool.Park()
	}
	if b.parked {
		b.stopChecking()
	} else {
		b.check.Reset(stallCheck)
	}
}

func (b *blockedWrite) stopChecking() {
	if b.check != nil {
		b.check.Stop()
		b.check = nil
	}
	b.stopProbing()
}

func (b *blockedWrite) stopProbing() {
	for _, link := range b.probed {
		link.Release()
	}
	b.probed = nil
}
