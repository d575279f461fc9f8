package node

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/peers"
	"github.com/wilco-p2p/wilco/transport"
)

const (
	checksAtOnce = 256
	checkTimeout = time.Minute
)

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
	PeerAlive   PeerState = "alive"
	PeerSuspect PeerState = "suspect" // a link is open, and its answer is overdue
	PeerDown    PeerState = "down"    // no link is open, and none could be made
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

// CheckPeers is Peers after pinging them all, which takes up to 4 s for each 256.
func (n *Node) CheckPeers(ctx context.Context) []Peer {
	list, linked := n.Peers(), map[string]*transport.Link{}
	for _, link := range n.links() {
		if id := link.Peer().String(); linked[id] == nil || linked[id].Relayed() || !link.Relayed() {
			linked[id] = link
		}
	}
	var checks errgroup.Group
	checks.SetLimit(checksAtOnce)
	for i := range list {
		checks.Go(func() error {
			n.check(ctx, &list[i], linked[list[i].ID])
			return nil
		})
	}
	_ = checks.Wait() // none fails
	return list
}

// check tries link first, if there is one: a peer that only calls cannot be dialled.
func (n *Node) check(ctx context.Context, p *Peer, link *transport.Link) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	if link != nil && p.measure(ctx, link) {
		return
	}
	to, err := n.peers.Resolve(p.Address)
	if err == nil {
		link, err = n.link(ctx, to.Address)
	}
	if err == nil && p.measure(ctx, link) {
		return
	}
	if err == nil {
		err = link.Err()
	}
	p.State, p.Problem = PeerDown, core.FaultOf(ctx, err).Message
}

// measure reports whether the link is still open.
func (p *Peer) measure(ctx context.Context, link *transport.Link) bool {
	ctx, cancel := context.WithTimeout(ctx, link.Patience())
	defer cancel()
	rtt, err := link.Ping(ctx)
	switch {
	case err == nil:
		p.State, p.RTT = PeerAlive, rtt
	case link.Err() == nil:
		p.State, p.Problem = PeerSuspect, "its answer to a ping is overdue"
	default:
		return false
	}
	p.Link, p.Relayed = link.Addr(), link.Relayed()
	return true
}
