package caller

import "github.com/wilco-p2p/wilco/protocol"

// reorder puts a run's chunks in order, and drops repeats (spec S2).
type reorder struct {
	run    uint32
	next   uint64
	early  map[uint64][]byte
	unread int
}

// add appends to ready whatever chunks, numbered from seq, make contiguous.
func (c *reorder) add(ready [][]byte, seq uint64, chunks [][]byte) [][]byte {
	for _, chunk := range chunks {
		switch {
		case seq < c.next || c.early[seq] != nil:
		case seq == c.next:
			ready, c.next = append(ready, chunk), c.next+1
			c.unread += protocol.ChunkCost(chunk)
		default:
			if c.early == nil {
				c.early = make(map[uint64][]byte)
			}
			c.early[seq] = chunk
			c.unread += protocol.ChunkCost(chunk)
		}
		seq++
		for ; len(c.early) > 0 && c.early[c.next] != nil; c.next++ {
			ready = append(ready, c.early[c.next])
			delete(c.early, c.next)
		}
	}
	return ready
}
