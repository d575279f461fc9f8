package node

import (
	"github.com/wilco-p2p/wilco/node/internal/core"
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
