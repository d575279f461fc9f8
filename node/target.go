package node

import (
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/wilco-p2p/wilco/node/internal/peers"
	"github.com/wilco-p2p/wilco/transport"
)

// targets caches what names resolve to, and holds what the calls to each peer share.
type targets struct {
	remotes *lru.Cache[transport.PeerID, *remote]
	cache   atomic.Pointer[targetCache]
}

// targetCache is good for one version of the directory of peers.
type targetCache struct {
	version uint64
	*lru.Cache[string, *target]
}

// target is a peer as a caller named it.
type target struct {
	peers.Target
	*remote
}

// remote is what the calls to one peer share.
type remote struct {
	id string
	guard

	mu     sync.Mutex
	linked signal
}

// nextLink is closed when the peer next connects, in either direction.
func (r *remote) nextLink() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.linked.next()
}

func (r *remote) cameBack() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.linked.fire()
}

func (n *Node) resolve(peer string) (*target, error) {
	version, cache := n.peers.Version(), n.targets.cache.Load()
	if cache == nil || cache.version != version {
		cache = &targetCache{version: version}
		cache.Cache, _ = lru.New[string, *target](peers.Recent) // fails only for a size below 1
		n.targets.cache.Store(cache)
	}
	if t, ok := cache.Peek(peer); ok {
		return t, nil
	}
	found, err := n.peers.Resolve(peer)
	if err != nil {
		return nil, err
	}
	t := &target{found, &remote{id: found.ID}}
	if known, ok, _ := n.targets.remotes.PeekOrAdd(found.Peer, t.remote); ok {
		t.remote = known
	}
	cache.Add(peer, t)
	return t, nil
}

// samePeer reports whether a and b are one peer, and not two names of it, which are a
// way to give it two routes.
func (n *Node) samePeer(a, b string) bool {
	first, err := n.resolve(a)
	if err != nil {
		return false
	}
	second, err := n.resolve(b)
	return err == nil && first.id == second.id && (first.Name == "" || second.Name == "" || first.Name == second.Name)
}
