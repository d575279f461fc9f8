package node

import (
	"context"
	"math"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/protocol"
)

// Reservation is the memory that a node holds for one request of a local client.
// Package gateway takes one for each.
type Reservation = policy.Reservation

// Usage is what a node holds in memory for requests and replies.
type Usage = policy.Usage

// Usage is what counts against Limits.NodeBytes now.
func (n *Node) Usage() Usage { return n.rt.Quota.Usage() }

// Reserve returns an empty reservation, for a call that will be made with ctx.
// Together, reservations count against Limits.PeerBytes as if they were one
// peer's, and against Limits.NodeBytes. The caller must release it.
func (n *Node) Reserve(ctx context.Context) *Reservation {
	if parent := core.ParentOf(ctx); parent != nil {
		return n.rt.Quota.Reserve(int(parent.Ancestry().Hops) - 1)
	}
	return n.rt.Quota.Reserve(math.MaxInt)
}

// HopsLeft is how many receivers a call made with a [Request.Handoff] may reach,
// or math.MaxInt if handoff is none. Package gateway lets deeper calls go first.
func HopsLeft(handoff string) int {
	if handoff != "" {
		if h, err := parseHandoff(handoff); err == nil {
			return int(min(h.Hops, math.MaxInt)) - 1
		}
	}
	return math.MaxInt
}

// hopsLeft is how many receivers, this one included, a request's chain may still
// reach. An ATTACH or a CANCEL, which has no request, counts as the start of a chain.
func (n *Node) hopsLeft(request *protocol.Request) int {
	if request == nil {
		return n.cfg.Limits.Hops
	}
	return int(min(request.Hops, uint64(n.cfg.Limits.Hops)))
}

const (
	// questionCost is what a question counts for beside its metadata and body:
	// about its goroutine, its bookkeeping and a short reply.
	questionCost = 4 << 10
	// metaEntryCost is about what a map spends on an entry beside its text.
	metaEntryCost = 48
)

// costOf is what a question counts for. The longest body always fits by itself.
func (n *Node) costOf(request *protocol.Request, body int) int {
	cost := questionCost + body
	if request != nil {
		cost += metaCost(request.Meta)
	}
	return min(cost, n.cfg.Limits.PeerBytes, n.cfg.Limits.NodeBytes)
}

func metaCost(meta protocol.Meta) (cost int) {
	for key, value := range meta {
		cost += metaEntryCost + len(key) + len(value)
	}
	return cost
}

// replyHold is the room of the question's reply, other than a running stream's chunks.
func (q *question) replyHold() *policy.Hold {
	if q.reply == nil {
		n, op := q.session.node, ""
		if q.request != nil {
			op = q.request.Op
		}
		q.reply = n.rt.Quota.Expect(q.session.peer, op, n.hopsLeft(q.request))
	}
	return q.reply
}

// hold counts a record, of which the question may keep a copy for as long as the
// link is slow. It reports whether there is room.
func (q *question) hold(size int) bool {
	if size <= questionCost {
		return true
	}
	h := q.replyHold()
	if lacking := size - h.Size(); lacking > 0 && !h.TryGrow(lacking) {
		return false
	}
	h.Settle(size)
	return true
}

var errReplayLater = protocol.Faultf(ErrBusy, RanUnknown, "the reply had to wait for room under peer_bytes, and cannot be sent now; ask again")

// replayLater waits for room for a record of this size, and then reads it again.
func (q *question) replayLater(size int) {
	n, h := q.session.node, q.replyHold()
	h.Lapse()
	q.accepted(false)
	ctx, stop := q.whileServed()
	defer stop()
	var record *dedup.Record
	err := h.Grow(ctx, size)
	if err == nil {
		record, err = n.ledger.Lookup(ctx, q.session.key(q.id))
	}
	if err != nil || record == nil || record.State == dedup.Running {
		q.post(errReplayLater)
		return
	}
	q.replay(record)
}

// whileServed ends when the question's link or call does, or the node drains.
func (q *question) whileServed() (context.Context, context.CancelFunc) {
	n := q.session.node
	ctx, stop := context.WithCancel(n.rt.Life)
	var expired <-chan time.Time
	if !q.expires.IsZero() {
		expired = time.After(time.Until(q.expires))
	}
	go func() {
		defer stop()
		select {
		case <-ctx.Done():
		case <-expired:
		case <-q.session.link.Done():
		case <-n.rt.Drained():
		}
	}()
	return ctx, stop
}
