package caller

import (
	"context"

	"github.com/wilco-p2p/wilco/protocol"
)

// ackEvery is the most that a caller reads between ACKs (spec S4).
const ackEvery = protocol.Window / 4

// reader hands a reply to the application: chunk by chunk to yield or, if that
// is nil, joined.
type reader struct {
	yield  func([]byte, error) bool
	left   bool // yield has said stop
	joined []byte

	run   uint32
	count uint64
	// What has been read since the last ACK, and since the mailbox was told.
	unacked, untold int
}

func (r *reader) takeRead() int {
	read := r.untold
	r.untold = 0
	return read
}

// readChunks hands chunks to the application. It returns a fault if the call cannot go on.
func (c *Call) readChunks(ctx context.Context, chunks [][]byte) *protocol.Fault {
	r := &c.reader
	before := r.untold
	for _, chunk := range chunks {
		switch limit := c.caller.rt.Limits.Body; {
		case ctx.Err() != nil:
			return c.Expired(ctx)
		case r.yield != nil:
			r.left = !r.yield(chunk, nil)
			if r.left {
				return protocol.Faultf(protocol.Cancelled, protocol.RanYes, "the caller stopped reading")
			}
		case len(r.joined)+len(chunk) > limit:
			return protocol.Faultf(protocol.TooLarge, protocol.RanYes, "the reply is over the %d bytes that a call holds in memory; stream it", limit)
		default:
			r.joined = append(r.joined, chunk...)
		}
		r.count++
		r.untold += protocol.ChunkCost(chunk)
		r.unacked += protocol.ChunkCost(chunk)
		if r.unacked >= ackEvery {
			c.acknowledge()
		}
	}
	if r.unacked >= protocol.AckCaughtUp {
		c.acknowledge()
	}
	if r.yield != nil {
		c.box.passedOn(r.untold - before)
	}
	return nil
}

// acknowledge gives the handler credit for what has been read.
func (c *Call) acknowledge() {
	r := &c.reader
	if r.count > 0 && c.session != nil {
		c.session.link.Post(&protocol.Ack{ID: c.Request.ID, Run: r.run, Next: r.count})
		r.unacked = 0
	}
}
