package node

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// OpInspect is the grant that shows a peer whom this node calls in turn, and
// its statistics. Allowing all operations does not include it.
const OpInspect = protocol.ReservedPrefix + "inspect"

// AllOps, in a list of grants, stands for all of the program's operations.
const AllOps = "*"

// recentPeers bounds what a node remembers of the peers that it has called.
const recentPeers = 8192

// peers knows who is who, and who may call what.
type peers struct {
	mu      sync.Mutex // orders writers of roster
	roster  atomic.Pointer[roster]
	remotes *lru.Cache[transport.PeerID, *remote]
}

// roster is immutable, but for its cache: a change makes a new one.
type roster struct {
	names   map[string]transport.Address
	grants  map[transport.PeerID]grant
	targets *lru.Cache[string, *target]
}

// grant is the operations that one peer may call, sorted.
type grant []string

func (g grant) covers(op string) bool {
	return slices.Contains(g, op) || slices.Contains(g, AllOps) && !reserved(op)
}

// target is a peer as a caller named it.
type target struct {
	transport.Address
	*remote
	text string // of the Address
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

func (p *peers) init(cfg *Config) error {
	p.remotes, _ = lru.New[transport.PeerID, *remote](recentPeers) // fails only for a size below 1
	p.roster.Store(&roster{names: map[string]transport.Address{}, grants: map[transport.PeerID]grant{}})
	return p.change(func(r *roster) error {
		for name, text := range cfg.Peers {
			addr, err := transport.ParseAddress(text)
			if err != nil {
				return fmt.Errorf("peer %q: %w", name, err)
			}
			r.names[name] = addr
		}
		for _, peer := range cfg.Allow {
			if err := r.allow(peer, nil); err != nil {
				return err
			}
		}
		for peer, ops := range cfg.Grants {
			if len(ops) == 0 {
				continue
			}
			if err := r.allow(peer, ops); err != nil {
				return err
			}
		}
		return nil
	})
}

// change applies edit to a copy of the roster, and publishes it.
func (p *peers) change(edit func(*roster) error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	old := p.roster.Load()
	next := &roster{names: maps.Clone(old.names), grants: maps.Clone(old.grants)}
	next.targets, _ = lru.New[string, *target](recentPeers)
	if err := edit(next); err != nil {
		return err
	}
	p.roster.Store(next)
	return nil
}

func (r *roster) address(peer string) (transport.Address, error) {
	if addr, ok := r.names[strings.TrimSpace(peer)]; ok {
		return addr, nil
	}
	addr, err := transport.ParseAddress(peer)
	if err != nil && !strings.ContainsAny(peer, "@/") {
		err = fmt.Errorf("%q is neither a saved name nor a peer ID; a peer may also be ID@host:port", peer)
	}
	return addr, err
}

func (r *roster) allow(peer string, ops []string) error {
	addr, err := r.address(peer)
	if err != nil {
		return err
	}
	if len(ops) == 0 {
		ops = []string{AllOps}
	}
	for _, op := range ops {
		if err := protocol.CheckOp(op); err != nil && op != AllOps {
			return err
		}
	}
	r.grants[addr.Peer] = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.grants[addr.Peer], ops))))
	return nil
}

func (p *peers) grant(peer transport.PeerID) grant { return p.roster.Load().grants[peer] }

// known reports whether peer is granted, named or lately called.
func (p *peers) known(peer transport.PeerID) bool {
	r := p.roster.Load()
	if len(r.grants[peer]) > 0 || p.remotes.Contains(peer) {
		return true
	}
	for _, addr := range r.names {
		if addr.Peer == peer {
			return true
		}
	}
	return false
}

func (p *peers) resolve(peer string) (*target, error) {
	r := p.roster.Load()
	if t, ok := r.targets.Get(peer); ok {
		return t, nil
	}
	addr, err := r.address(peer)
	if err != nil {
		return nil, err
	}
	t := &target{addr, &remote{id: addr.Peer.String()}, addr.String()}
	if known, ok, _ := p.remotes.PeekOrAdd(addr.Peer, t.remote); ok {
		t.remote = known
	}
	r.targets.Add(peer, t)
	return t, nil
}

// Allow lets peer call ops, or all operations if none is named.
func (n *Node) Allow(peer string, ops ...string) error {
	return n.changePeers(func(r *roster) error { return r.allow(peer, ops) })
}

// Revoke takes ops from peer, or all its grants if none is named. It acts on
// open links, and cancels what the peer has running and may no longer call.
func (n *Node) Revoke(peer string, ops ...string) error {
	return n.changePeers(func(r *roster) error {
		addr, err := r.address(peer)
		if err != nil {
			return err
		}
		left := slices.DeleteFunc(slices.Clone(r.grants[addr.Peer]), func(op string) bool {
			return len(ops) == 0 || slices.Contains(ops, op)
		})
		if i := slices.IndexFunc(ops, left.covers); i >= 0 {
			return fmt.Errorf("%s may call all operations, so %q cannot be revoked alone; revoke all, and allow the rest", peer, ops[i])
		}
		if r.grants[addr.Peer] = left; len(left) == 0 {
			delete(r.grants, addr.Peer)
		}
		return nil
	})
}

// changePeers edits the roster and makes the change felt.
func (n *Node) changePeers(edit func(*roster) error) error {
	if err := n.peers.change(edit); err != nil {
		return err
	}
	for _, r := range n.runs.all() {
		if r.op != nil && !n.peers.grant(r.peer).covers(r.op.Name) {
			r.Stop(cancelled("the caller's grant was revoked"))
		}
	}
	n.announce()
	return nil
}
