package node

import (
	"context"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/links"
	"github.com/wilco-p2p/wilco/node/internal/peers"
)

// OpInspect is the grant that shows a peer whom this node calls in turn, and
// its statistics. Allowing all operations does not include it.
const OpInspect = core.OpInspect

// OpEcho is the operation that wilco bench calls, and wilco serve offers. It
// returns its body. Allowing all operations includes it, but it is not listed.
const OpEcho = core.OpEcho

// AllOps stands, in a list of grants, for all of the program's operations.
const AllOps = peers.AllOps

// Allow lets a peer or a group call ops, or all operations if none is named, until the node
// closes. Grant does so for good.
func (n *Node) Allow(peer string, ops ...string) error { return n.peers.Allow(peer, ops) }

// Grant is Allow, saved in the node's directory.
func (n *Node) Grant(peer string, ops ...string) error { return n.peers.Grant(peer, ops) }

// Revoke takes ops from peer, or all its grants if none is named. It acts on
// open links, and cancels what the peer has running and may no longer call.
// What Config gave comes back at the next start: see Peer.Configured.
func (n *Node) Revoke(peer string, ops ...string) error { return n.peers.Revoke(peer, ops) }

// AddPeer saves peer under a name, and grants nothing. A peer that is already
// saved gets the new name and address. Another peer's name is refused.
func (n *Node) AddPeer(name, peer string) error { return n.peers.Add(name, peer) }

// RemovePeer forgets a saved peer, and revokes all its grants.
func (n *Node) RemovePeer(peer string) error { return n.peers.Remove(peer) }

// SavedNames reads the names in a node's directory, with their addresses.
func SavedNames(dir string) (map[string]string, error) { return peers.SavedNames(dir) }

// Peer is one that the node has a name or a grant for.
type Peer struct {
	ID string
	// Name may be empty.
	Name string
	// Address is as it was given or saved, which may be the ID alone.
	Address string
	// Grants are what it may call now.
	Grants []string
	// Configured are the grants that come from Config or Allow. They cannot be
	// revoked for good, and stay listed here when they are revoked for this run.
	Configured []string
	// Saved means that it is in the node's directory.
	Saved bool

	// The rest is set by CheckPeers. Link is the transport and address that
	// answered, and Problem is why none did.
	State         PeerState
	RTT           time.Duration
	Relayed       bool
	Link, Problem string
}

// PeerState is whether a peer answers.
type PeerState string

// The values of PeerState.
const (
	PeerAlive   PeerState = links.Alive
	PeerSuspect PeerState = links.Suspect // a link is open, and its answer is overdue
	PeerDown    PeerState = links.Down    // no link is open, and none could be made
)

// Peers lists the node's peers by name, with no I/O.
func (n *Node) Peers() (list []Peer) {
	for _, e := range n.peers.List() {
		list = append(list, peerOf(e))
	}
	return list
}

// Peer describes one peer, which the node need not know.
func (n *Node) Peer(peer string) (Peer, error) {
	e, err := n.peers.Describe(peer)
	return peerOf(e), err
}

func peerOf(e peers.Entry) Peer {
	return Peer{ID: e.ID, Name: e.Name, Address: e.Address, Grants: e.Grants, Configured: e.Configured, Saved: e.Saved}
}

// CheckPeers is Peers after pinging them all, 256 at a time.
func (n *Node) CheckPeers(ctx context.Context) []Peer {
	var list []Peer
	entries := n.peers.List()
	for i, h := range n.links.Check(ctx, entries) {
		p := peerOf(entries[i])
		p.State, p.RTT, p.Relayed, p.Link, p.Problem = PeerState(h.State), h.RTT, h.Relayed, h.Link, h.Problem
		list = append(list, p)
	}
	return list
}
