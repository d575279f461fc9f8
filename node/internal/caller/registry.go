package caller

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"sync"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

// registry is the calls under way, for Requests to list and for Result and Cancel
// to find. Its shards keep callers from contending.
type registry [16]registryShard

type registryShard struct {
	mu sync.Mutex
	core.List[Call]
	_ [40]byte // a cache line each
}

// entry is a call's place in the registry. The shard's mutex guards it.
type entry struct {
	core.Element[Call]
	// peer is a peer ID, or the name of a group, in which member is the one last asked.
	peer, member string
	stop         context.CancelCauseFunc
	// end is made by the first who waits for the call.
	end *callEnd
}

// callEnd tells those who wait for a call how it ended.
type callEnd struct {
	done   chan struct{}
	status core.RequestStatus // set before done is closed
}

func (e *callEnd) over() bool {
	select {
	case <-e.done:
		return true
	default:
		return false
	}
}

func (t *registry) shard(id protocol.ID) *registryShard { return &t[int(id[0])%len(t)] }

func (t *registry) add(c *Call, stop context.CancelCauseFunc) {
	shard := t.shard(c.Request.ID)
	shard.mu.Lock()
	defer shard.mu.Unlock()
	c.entry.peer, c.entry.stop = cmp.Or(c.peerID(), c.Peer), stop
	shard.Add(&c.entry.Element, c)
}

// moved notes the member of its group that c is asking.
func (t *registry) moved(c *Call) {
	shard := t.shard(c.Request.ID)
	shard.mu.Lock()
	defer shard.mu.Unlock()
	c.entry.member = c.To.ID
}

// remove returns what must be told of c's end, if anyone waits for it.
func (t *registry) remove(c *Call) *callEnd {
	shard := t.shard(c.Request.ID)
	shard.mu.Lock()
	defer shard.mu.Unlock()
	shard.Remove(&c.entry.Element)
	return c.entry.end
}

// errPanicked ends a call in which the application's own code has panicked.
var errPanicked = protocol.Faultf(protocol.Cancelled, protocol.RanUnknown, "the caller panicked")

// unregister tells the step's record, and whoever waits in Result or Cancel, how the
// call ended. If the application panicked there is neither a result nor an error.
func (c *Call) unregister(reply []byte, err *core.Error) {
	succeeded := err == nil && c.result() != nil
	if c.turn != nil {
		c.closeStep(succeeded)
	}
	end := c.caller.calls.remove(c)
	if end == nil {
		return
	}
	defer close(end.done)
	s := &end.status
	*s = core.RequestStatus{ID: c.Request.ID, Direction: core.Outbound, Peer: c.entry.peer, Op: c.Request.Op}
	switch {
	case err != nil:
		core.Fail(s, new(*err))
	case !succeeded:
		core.Fail(s, c.ErrorOf(errPanicked, errPanicked.Ran))
	case c.reader.yield != nil && c.reader.count > 0:
		core.Fail(s, c.ErrorOf(protocol.Faultf(protocol.Gone, protocol.RanYes, "it has succeeded, and its reply was streamed to its caller"), protocol.RanYes))
	default:
		s.State, s.Reply, s.Meta = core.StateDone, bytes.Clone(reply), maps.Clone(c.result().Meta)
	}
}

// each visits every call. visit may read only its request's ID and operation, its
// start, its entry and its mailbox.
func (t *registry) each(visit func(*Call)) {
	for i := range t {
		t[i].each(visit)
	}
}

func (s *registryShard) each(visit func(*Call)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.All {
		visit(c)
	}
}

// ownCall is a call of this node's, as another goroutine found it.
type ownCall struct {
	status core.RequestStatus
	// asking is the peer that it last asked, or its group if it has asked none.
	asking string
	// accepted means that a peer has said that it has the request.
	accepted bool
	end      *callEnd
}

// find returns a call with this ID, or nil. peer narrows the search unless it is
// empty. If cancel is set, every such call is cancelled.
func (t *registry) find(id protocol.ID, peer string, cancel bool) (found *ownCall) {
	t.shard(id).each(func(c *Call) {
		l := &c.entry
		if c.Request.ID != id || peer != "" && peer != l.peer && peer != l.member {
			return
		}
		if cancel {
			l.stop(errCancelAsked)
		}
		if l.end == nil {
			l.end = &callEnd{done: make(chan struct{})}
		}
		found = &ownCall{
			status: core.RequestStatus{ID: id, Direction: core.Outbound, Peer: l.peer, Op: c.Request.Op, State: c.box.state()},
			asking: cmp.Or(l.member, l.peer), accepted: c.box.told.Load() != nil, end: l.end,
		}
	})
	return found
}
