package caller

import (
	"context"
	"sync/atomic"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/protocol"
)

// meter counts the responses in a mailbox against a local client's reservation.
//
// A link's reader may not wait for room (spec S4). So it skips a body that has
// none, as F4 allows, and the meter asks for it again with an ATTACH once it has.
// The receiver keeps whatever has not been acknowledged or forgotten.
//
// The mailbox's mutex guards it.
type meter struct {
	ctx  context.Context // the call's
	rt   *core.Runtime
	hold *policy.Hold

	// held is the part of hold that bodies take up, and credit the part that is
	// kept for those that have been asked for again.
	held, credit int
	// skipped is the length of the bodies for which room is awaited.
	skipped atomic.Int64
	// result is the header of a RESULT whose body was skipped.
	result *protocol.Result
}

// meter makes the call's responses count against the reservation in ctx, if there is one.
func (m *mailbox) meter(ctx context.Context, rt *core.Runtime) {
	reserved := policy.ReservationOf(ctx)
	if reserved == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.metered = &meter{ctx: ctx, rt: rt, hold: &reserved.Reply}
}

// admit reports whether there is room for a body. If not, it will be sent again.
func (m *mailbox) admit(to asker, size int, result *protocol.Result) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := m.metered
	if t == nil || size == 0 {
		return true
	}
	waiting := t.skipped.Load() > 0
	if !waiting && (size <= t.credit || t.hold.TryGrow(size-t.credit)) {
		t.held, t.credit = t.held+size, max(t.credit-size, 0)
		return true
	}
	t.skipped.Add(int64(size))
	if t.result == nil {
		t.result = result
	}
	if !waiting {
		m.readers.Add(1)
		if !t.rt.Go(func() { m.askAgain(t, to) }) {
			m.readers.Add(-1)
		}
	}
	return false
}

// askAgain waits for room for what was skipped, and has the receiver resend it.
// If the link has been lost meanwhile, the call asks by itself.
func (m *mailbox) askAgain(t *meter, a asker) {
	defer m.readers.Add(-1)
	ctx, stop := context.WithCancel(t.ctx)
	defer stop()
	defer context.AfterFunc(t.rt.Life, stop)()
	var granted int
	if t.hold.GrowBy(ctx, func() int {
		granted = min(int(t.skipped.Load()), t.rt.Limits.Body)
		return granted
	}) != nil {
		return
	}
	m.mu.Lock()
	t.credit += granted
	t.skipped.Store(0)
	link := m.from.link
	attach := &protocol.Attach{ID: a.id, Asker: a.number, Ledger: link.Hello().Ledger, Run: m.chunks.run, Next: m.chunks.next}
	m.mu.Unlock()
	link.Post(attach)
}

// original is the header with which the RESULT f first came. A reply that was
// only fetched late is no replay.
func (t *meter) original(f *protocol.Result) *protocol.Result {
	if t == nil || t.result == nil || f.Fault != nil || f.Run != t.result.Run {
		return f
	}
	first := *f
	first.Replayed = t.result.Replayed
	return &first
}

// refund gives back the room of bodies that have gone. Like original, it accepts a nil meter.
func (t *meter) refund(cost int) {
	if t != nil && cost > 0 {
		cost = min(cost, t.held)
		t.held -= cost
		t.hold.Add(-cost)
	}
}

// passedOn gives back the room of chunks that the application has read. Only
// the call's goroutine calls it.
func (m *mailbox) passedOn(cost int) {
	if m.metered == nil || cost == 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.metered.refund(cost)
}
