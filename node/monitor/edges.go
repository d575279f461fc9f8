package monitor

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/wilco-p2p/wilco/node"
)

const (
	// otherLabel stands for the peers and operations that are not counted by name. It
	// is neither a peer ID nor an operation's name.
	otherLabel = "(other)"
	// maxEdges is how many pairs of peer and operation are counted by name, each way.
	maxEdges = 256
)

type edgeKey struct{ peer, op string }

// edges are the traffic in one direction. A pair gets an edge of its own only
// once it has proved to be real, and while there is room, so nobody can make
// the table, or the metrics' labels, grow at will. Readers take no lock.
type edges struct {
	mu    sync.Mutex // orders writers
	byKey atomic.Pointer[map[edgeKey]*edge]
}

func (t *edges) load() map[edgeKey]*edge {
	if byKey := t.byKey.Load(); byKey != nil {
		return *byKey
	}
	return nil
}

// ofRequest finds the edge of an inbound event. The node bounds its own operations.
func (t *edges) ofRequest(e *node.Event) *edge {
	if e.Stray {
		return t.shared(otherLabel)
	}
	if found := t.named(edgeKey{e.Peer, e.Op}, ""); found != nil {
		return found
	}
	return t.shared(e.Op)
}

// ofCall finds the edge of an outbound event.
func (t *edges) ofCall(e *node.Event) *edge {
	key := edgeKey{e.Peer, e.Op}
	if found := t.load()[key]; found != nil {
		return found
	}
	if e.Op != "" && !provesOp(e) {
		key.op = otherLabel
	}
	if found := t.named(key, e.Address); found != nil {
		return found
	}
	return t.shared(otherLabel)
}

// provesOp reports whether e shows that the peer has such an operation.
func provesOp(e *node.Event) bool {
	if e.Err == nil {
		return e.Kind != node.EventBreaker
	}
	return e.Err.Ran == node.RanYes || e.Err.Code == node.ErrBusy && e.Err.Attempts > 0
}

// named is nil if there is no room.
func (t *edges) named(key edgeKey, address string) *edge {
	byKey := t.load()
	if found := byKey[key]; found != nil || key.peer == "" || len(byKey) >= maxEdges {
		return found
	}
	return t.add(key, address)
}

func (t *edges) shared(op string) *edge {
	if found := t.load()[edgeKey{otherLabel, op}]; found != nil {
		return found
	}
	return t.add(edgeKey{otherLabel, op}, "")
}

func (t *edges) add(key edgeKey, address string) *edge {
	t.mu.Lock()
	defer t.mu.Unlock()
	old := t.load()
	if old[key] != nil || key.peer != otherLabel && len(old) >= maxEdges {
		return old[key]
	}
	next := map[edgeKey]*edge{key: {edgeKey: key, address: address}}
	maps.Copy(next, old)
	t.byKey.Store(&next)
	return next[key]
}

func (t *edges) sorted() []*edge {
	return slices.SortedFunc(maps.Values(t.load()), func(a, b *edge) int {
		return cmp.Or(cmp.Compare(a.peer, b.peer), cmp.Compare(a.op, b.op))
	})
}
