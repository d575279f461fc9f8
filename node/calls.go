package node

import (
	"cmp"
	"context"
	"sync"

	"github.com/wilco-p2p/wilco/node/internal/core"
)

// calls is the calls under way, for Requests to list and for Result and Cancel
// to find. Its shards keep callers from contending.
type calls [16]callShard

type callShard struct {
	mu sync.Mutex
	core.List[call]
	_ [40]byte // a cache line each
}

// listing is a call's place in calls. The shard's mutex guards it.
type listing struct {
	core.Element[call]
	// peer is a peer ID, or the name of a group, in which member is the one last asked.
	peer, member string
	stop         context.CancelCauseFunc
	// end is made by the first who waits for the call.
	end *callEnd
}

// callEnd tells those who wait for a call how it ended.
type callEnd struct {
	done   chan struct{}
	status RequestStatus // set before done is closed
}

func (e *callEnd) over() bool {
	select {
	case <-e.done:
		return true
	default:
		return false
	}
}

func (t *calls) shard(id ID) *callShard { return &t[int(id[0])%len(t)] }

func (t *calls) add(c *call, stop context.CancelCauseFunc) {
	shard := t.shard(c.request.ID)
	shard.mu.Lock()
	defer shard.mu.Unlock()
	c.listing.peer, c.listing.stop = cmp.Or(c.peerID(), c.peer), stop
	shard.Add(&c.listing.Element, c)
}

// moved notes the member of its group that c is asking.
func (t *calls) moved(c *call) {
	shard := t.shard(c.request.ID)
	shard.mu.Lock()
	defer shard.mu.Unlock()
	c.listing.member = c.to.id
}

// remove returns what must be told of c's end, if anyone waits for it.
func (t *calls) remove(c *call) *callEnd {
	shard := t.shard(c.request.ID)
	shard.mu.Lock()
	defer shard.mu.Unlock()
	shard.Remove(&c.listing.Element)
	return c.listing.end
}

// each visits every call. visit may read only its request's ID and operation, its
// start, its listing and its mailbox.
func (t *calls) each(visit func(*call)) {
	for i := range t {
		t[i].each(visit)
	}
}

func (s *callShard) each(visit func(*call)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.All {
		visit(c)
	}
}

// ownCall is a call of this node's, as another goroutine found it.
type ownCall struct {
	status RequestStatus
	// asking is the peer that it last asked, or its group if it has asked none.
	asking string
	// accepted means that a peer has said that it has the request.
	accepted bool
	end      *callEnd
}

// find returns a call with this ID, or nil. peer narrows the search unless it is
// empty. If cancel is set, every such call is cancelled.
func (t *calls) find(id ID, peer string, cancel bool) (found *ownCall) {
	t.shard(id).each(func(c *call) {
		l := &c.listing
		if c.request.ID != id || peer != "" && peer != l.peer && peer != l.member {
			return
		}
		if cancel {
			l.stop(errCancelAsked)
		}
		if l.end == nil {
			l.end = &callEnd{done: make(chan struct{})}
		}
		found = &ownCall{
			status: RequestStatus{ID: id, Direction: Outbound, Peer: l.peer, Op: c.request.Op, State: c.box.state()},
			asking: cmp.Or(l.member, l.peer), accepted: c.box.told.Load() != nil, end: l.end,
		}
	})
	return found
}
