package node

import (
	"cmp"
	"sync"
)

// calls is the calls under way, for Requests to list. Its shards keep callers
// from contending.
type calls [16]struct {
	mu sync.Mutex
	list[call]
	_ [40]byte // a cache line each
}

// listing is a call's place in calls. The shard's mutex guards it.
type listing struct {
	place[call]
	// peer is a peer ID, or the name of a group.
	peer string
}

func (t *calls) add(c *call) {
	shard := &t[int(c.request.ID[0])%len(t)]
	shard.mu.Lock()
	defer shard.mu.Unlock()
	c.listing.peer = cmp.Or(c.peerID(), c.peer)
	shard.add(&c.listing.place, c)
}

func (t *calls) remove(c *call) {
	shard := &t[int(c.request.ID[0])%len(t)]
	shard.mu.Lock()
	defer shard.mu.Unlock()
	shard.remove(&c.listing.place)
}

// each visits every call. visit may read only its request's ID and operation, its
// start, its listing and its mailbox.
func (t *calls) each(visit func(*call)) {
	for i := range t {
		t[i].mu.Lock()
		for p := t[i].first; p != nil; p = p.next {
			visit(p.item)
		}
		t[i].mu.Unlock()
	}
}
