package node

import (
	"context"

	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/protocol"
)

const (
	// ackEvery is the most that a caller reads between ACKs (spec S4).
	ackEvery = protocol.Window / 4
	// ackCaughtUp is how much is worth an ACK once nothing more waits to be read.
	// A stream that is read promptly then stays too small to wait for room at its receiver.
	ackCaughtUp = policy.Small / 2
)

// reader hands a reply to the application: chunk by chunk to yield or, if that
// is nil, joined.
type reader struct {
	yield  func([]byte, error) bool
	left   bool // yield has said stop
	joined []byte

	run   uint32
	count uint64
	asked uint64 // the chunk from which the latest question asked
	// What has been read since the last ACK, and since the mailbox was told.
	unacked, untold int

	// last is the RESULT, which may overtake chunks, and tail its body.
	last *protocol.Result
	tail []byte
}

func (r *reader) takeRead() int {
	read := r.untold
	r.untold = 0
	return read
}

// whole is the reply, less what was yielded.
func (r *reader) whole() []byte {
	if r.joined == nil {
		return r.tail
	}
	return append(r.joined, r.tail...)
}

// readChunks returns a fault if the call cannot go on.
func (c *call) readChunks(ctx context.Context, n *news) *protocol.Fault {
	r := &c.reader
	r.run = n.run
	before := r.untold
	for _, chunk := range n.chunks {
		switch limit := c.node.cfg.Limits.Body; {
		case ctx.Err() != nil:
			return c.expired(ctx)
		case r.yield != nil:
			if r.left = !r.yield(chunk, nil); r.left {
				return protocol.Faultf(ErrCancelled, RanYes, "the caller stopped reading")
			}
		case len(r.joined)+len(chunk) > limit:
			return protocol.Faultf(ErrTooLarge, RanYes, "the reply is over the %d bytes that a call holds in memory; stream it", limit)
		default:
			r.joined = append(r.joined, chunk...)
		}
		r.count++
		r.untold += protocol.ChunkCost(chunk)
		if r.unacked += protocol.ChunkCost(chunk); r.unacked >= ackEvery {
			c.acknowledge()
		}
	}
	if r.unacked >= ackCaughtUp {
		c.acknowledge()
	}
	if r.yield != nil {
		n.chunks = nil
		c.box.passedOn(r.untold - before)
	}
	return nil
}

// acknowledge gives the handler credit for what has been read.
func (c *call) acknowledge() {
	r := &c.reader
	if r.count > 0 && c.session != nil {
		c.session.link.Post(&protocol.Ack{ID: c.request.ID, Run: r.run, Next: r.count})
		r.unacked = 0
	}
}
