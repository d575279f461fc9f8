package node

import (
	"context"

	"github.com/wilco-p2p/wilco/protocol"
)

// ackEvery is how much a caller reads between ACKs (spec S4).
const ackEvery = protocol.Window / 4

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
