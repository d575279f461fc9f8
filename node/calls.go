package node

import (
	"cmp"
	"sync"
)

// calls is the calls under way, for Requests to list. Joining it allocates
// nothing, and its shards keep callers from contending.
type calls [16]struct {
	mu   sync.Mutex
	head *call
	_    [48]byte // a cache line each
}

// listing is a call's place in calls. The shard's mutex guards it.
type listing struct {
	prev, next *call
	// peer is a peer ID, or the name of a group.
	peer string
}

func (t *calls) add(c *call) {
	shard := &t[int(c.request.ID[0])%len(t)]
	shard.mu.Lock()
	defer shard.mu.Unlock()
	if c.listing = (listing{next: shard.head, peer: cmp.Or(c.peerID(), c.peer)}); shard.head != nil {
		shard.head.listing.prev = c
	}
	shard.head = c
}

func (t *calls) remove(c *call) {
	shard := &t[int(c.request.ID[0])%len(t)]
	shard.mu.Lock()
	defer shard.mu.Unlock()
	prev, next := c.listing.prev, c.listing.next
	if next != nil {
		next.listing.prev = prev
	}
	if prev != nil {
		prev.listing.next = next
	} else {
		shard.head = next
	}
}

// each visits every call. visit may read only its request's ID and operation, its
// start, its listing and its mailbox.
func (t *calls) each(visit func(*call)) {
	for i := range t {
		t[i].mu.Lock()
		for c := t[i].head; c != nil; c = c.listing.next {
			visit(c)
		}
		t[i].mu.Unlock()
	}
}
