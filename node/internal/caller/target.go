package caller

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
	*lru.Cache[string, *Target]
}

// Target is a peer as a caller named it.
type Target struct {
	peers.Target
	*remote
}

// remote is what the calls to one peer share.
type remote struct {
	id string
	breakers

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

// Resolve reads a name, an address or a peer ID.
func (cr *Caller) Resolve(peer string) (*Target, error) {
	version, cache := cr.peers.Version(), cr.targets.cache.Load()
	if cache == nil || cache.version != version {
		cache = &targetCache{version: version}
		cache.Cache, _ = lru.New[string, *Target](peers.Recent) // fails only for a size below 1
		cr.targets.cache.Store(cache)
	}
	if t, ok := cache.Peek(peer); ok {
		return t, nil
	}
	found, err := cr.peers.Resolve(peer)
	if err != nil {
		return nil, err
	}
	t := &Target{found, &remote{id: found.ID}}
	if known, ok, _ := cr.targets.remotes.PeekOrAdd(found.Peer, t.remote); ok {
		t.remote = known
	}
	cache.Add(peer, t)
	return t, nil
}

// samePeer reports whether a and b are one peer, and not two names of it, which are a
// way to give it two routes.
func (cr *Caller) samePeer(a, b string) bool {
	first, err := cr.Resolve(a)
	if err != nil {
		return false
	}
	second, err := cr.Resolve(b)
	return err == nil && first.ID == second.ID && (first.Name == "" || second.Name == "" || first.Name == second.Name)
}

// signal wakes all who wait for the next time that something happens. Its owner locks it.
type signal struct{ fired chan struct{} }

func (s *signal) next() <-chan struct{} {
	if s.fired == nil {
		s.fired = make(chan struct{})
	}
	return s.fired
}

func (s *signal) fire() {
	if s.fired != nil {
		close(s.fired)
		s.fired = nil
	}
}
