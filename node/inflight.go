package node

import (
	"context"
	"sync"

	"github.com/wilco-p2p/wilco/node/internal/policy"
)

// Reservation is the memory that a node holds for one request of a local client.
// Package gateway takes one for each.
type Reservation = policy.Reservation

// Usage is what a node holds in memory for requests and replies.
type Usage = policy.Usage

// Usage is what counts against Limits.NodeBytes now.
func (n *Node) Usage() Usage { return n.quota.Usage() }

// Reserve returns an empty reservation, for a call that will be made with ctx.
// Together, reservations count against Limits.PeerBytes as if they were one
// peer's, and against Limits.NodeBytes. The caller must release it.
func (n *Node) Reserve(ctx context.Context) *Reservation {
	depth := 0
	if parent := runOf(ctx); parent != nil {
		depth = len(parent.request.Path) + 1
	}
	return n.quota.Reserve(depth)
}

// questionCost is what a question counts for beside its body: about its
// goroutine and its bookkeeping.
const questionCost = 4 << 10

// inFlight bounds the memory that peers' questions hold.
type inFlight struct {
	mu     sync.Mutex
	total  int
	byPeer map[string]int
}

// add reports whether there is room. An ATTACH or a CANCEL is urgent, and has
// room of its own: it is how a peer that is at its limit gets back under it.
func (f *inFlight) add(peer string, cost int, urgent bool, limits *Limits) bool {
	peerLimit, nodeLimit := limits.PeerBytes, limits.NodeBytes
	if urgent {
		peerLimit, nodeLimit = peerLimit+peerLimit/2, nodeLimit+nodeLimit/2
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.byPeer[peer]+cost > peerLimit || f.total+cost > nodeLimit {
		return false
	}
	if f.byPeer == nil {
		f.byPeer = make(map[string]int)
	}
	f.byPeer[peer] += cost
	f.total += cost
	return true
}

// grow adds to what a question that is in flight costs, unless a limit has
// already been passed. So no reply is too large to be sent by itself.
func (f *inFlight) grow(peer string, cost int, limits *Limits) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.byPeer[peer] > limits.PeerBytes || f.total > limits.NodeBytes {
		return false
	}
	f.byPeer[peer] += cost
	f.total += cost
	return true
}

func (f *inFlight) remove(peer string, cost int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.total -= cost
	if f.byPeer[peer] -= cost; f.byPeer[peer] == 0 {
		delete(f.byPeer, peer)
	}
}
