package node

import (
	"reflect"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/wilco-p2p/wilco/node/internal/saved"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// OpInspect is the grant that shows a peer whom this node calls in turn, and
// its statistics. Allowing all operations does not include it.
const OpInspect = protocol.ReservedPrefix + "inspect"

// OpEcho is the operation that wilco bench calls, and wilco serve offers. It
// returns its body. Allowing all operations includes it, but it is not listed.
const OpEcho = protocol.ReservedPrefix + "echo"

// AllOps stands, in a list of grants, for all of the program's operations.
const AllOps = "*"

// recentPeers bounds what a node remembers of the peers that it has called.
const recentPeers = 8192

// peers knows who is who, and who may call what.
type peers struct {
	mu      sync.Mutex // orders writers of roster
	roster  atomic.Pointer[roster]
	remotes *lru.Cache[transport.PeerID, *remote]
}

// target is a peer as a caller named it.
type target struct {
	transport.Address
	*remote
	text string // of the Address
	name string // as the roster has it; empty for an ID or an address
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
	p.roster.Store(new(roster))
	return p.change(cfg.path(peersFile), func(r *roster) error { return r.configure(cfg) })
}

// change applies edit to a copy of the roster, and publishes it. With a path it
// begins from the saved peers there, and publishes nothing that it cannot save.
func (p *peers) change(path string, edit func(*roster) error) (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	next := p.roster.Load().clone()
	if path != "" {
		if next.saved, err = saved.Load(path); err != nil {
			return err
		}
		next.merge()
	}
	before := next.saved.Clone()
	if err := edit(next); err != nil {
		return err
	}
	if path != "" && !reflect.DeepEqual(before, next.saved) {
		if err := next.saved.Save(path); err != nil {
			return err
		}
	}
	next.merge()
	p.roster.Store(next)
	return nil
}

func (p *peers) grant(peer transport.PeerID) grant { return p.roster.Load().grants[peer] }

// mayCall is true of anyone for opJoin, whose requests show a ticket instead.
func (p *peers) mayCall(peer transport.PeerID, op string) bool {
	return op == opJoin || p.grant(peer).covers(op)
}

// known reports whether peer is granted, named or lately called.
func (p *peers) known(peer transport.PeerID) bool {
	r := p.roster.Load()
	return len(r.grants[peer]) > 0 || r.nameOf[peer] != "" || p.remotes.Contains(peer)
}

func (p *peers) resolve(peer string) (*target, error) {
	r := p.roster.Load()
	if t, ok := r.targets.Peek(peer); ok {
		return t, nil
	}
	addr, err := r.address(peer)
	if err != nil {
		return nil, err
	}
	t := &target{addr, &remote{id: addr.Peer.String()}, addr.String(), r.name(peer)}
	if known, ok, _ := p.remotes.PeekOrAdd(addr.Peer, t.remote); ok {
		t.remote = known
	}
	r.targets.Add(peer, t)
	return t, nil
}

// same reports whether a and b are one peer, and not two names of it, which are a
// way to give it two routes.
func (p *peers) same(a, b string) bool {
	first, err := p.resolve(a)
	if err != nil {
		return false
	}
	second, err := p.resolve(b)
	return err == nil && first.id == second.id && (first.name == "" || second.name == "" || first.name == second.name)
}

// changePeers edits the roster and makes the change felt. See peers.change for path.
func (n *Node) changePeers(path string, edit func(*roster) error) error {
	if err := n.peers.change(path, edit); err != nil {
		return err
	}
	for _, r := range n.runs.all() {
		if r.op != nil && !n.peers.mayCall(r.peer, r.op.Name) {
			r.revoke()
		}
	}
	n.announce()
	return nil
}

// savePeers is changePeers for an edit of what is saved. Only the holder of the
// directory writes there, so a node that serves never misses a change.
func (n *Node) savePeers(edit func(*roster) error) error {
	save := func() error { return n.changePeers(n.cfg.path(peersFile), edit) }
	switch {
	case n.life.Err() != nil:
		return errClosed
	case n.cfg.CallOnly && n.cfg.Dir != "":
		return n.cfg.borrow(n.life, save)
	}
	return save()
}
