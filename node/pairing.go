package node

import (
	"context"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/peers"
	"github.com/wilco-p2p/wilco/node/internal/receiver"
)

// Invitation is what a ticket offers. The zero value is a sound one.
type Invitation struct {
	// Ops are what the joiner may call. The default is those that the node serves now.
	Ops []string
	// Life is how long the ticket can be used: 1 hour, and at most 30 days.
	Life time.Duration
	// Name is what this node will call the joiner. The default is the joiner's
	// suggestion, with the end of its ID.
	Name string
	// Self is what this node suggests that the joiner call it.
	Self string
}

// Ticket lets one peer join. Its Text is a secret until it is used.
type Ticket struct {
	Text    string
	Ops     []string
	Expires time.Time
}

// Invite makes a ticket for Join. The node must have started, and be listening.
func (n *Node) Invite(inv Invitation) (Ticket, error) {
	var addrs []string
	if n.ledger != nil {
		addrs = n.links.Addrs()
	}
	t, err := n.peers.Invite(peers.Invitation(inv), addrs, n.cfg.Relay)
	if err == nil {
		n.serveJoin()
	}
	return Ticket(t), err
}

// WithdrawInvites makes every unused ticket worthless, and says how many there were.
func (n *Node) WithdrawInvites() (count int, err error) { return n.peers.WithdrawInvites() }

// JoinOptions are the names that a Join uses. Both may be empty.
type JoinOptions struct {
	// Name is what this node will call the inviter. The default is the ticket's
	// suggestion, changed if another peer has that name.
	Name string
	// Self is what this node suggests that the inviter call it.
	Self string
}

// Joined is the inviter, as it was saved.
type Joined struct {
	Name, ID string
	// Ops are what the ticket granted to this node.
	Ops []string
	// As is what the inviter calls this node.
	As string
}

// Join redeems a ticket from Invite, and saves the inviter, to which it grants
// nothing. A ticket that is used, expired or unknown to the inviter is ErrDenied,
// and one that cannot be read ErrBadRequest. After any other failure it is safe to Join again.
func (n *Node) Join(ctx context.Context, text string, opts JoinOptions) (Joined, error) {
	joined, err := n.peers.Join(ctx, n.caller.CallUnrouted, text, opts.Name, opts.Self)
	return Joined(joined), err
}

// handleJoin serves those who redeem tickets, as a node that has never invited does not.
func (n *Node) handleJoin() {
	redeem := func(_ context.Context, req receiver.Request) ([]byte, error) {
		name, refusal, err := n.peers.Redeem(req.Key.Caller, req.Body)
		if refusal != nil {
			return nil, BadRequest(refusal)
		}
		return []byte(name), err
	}
	n.register(&receiver.Operation{Name: core.OpJoin, Handler: redeem, Timeout: peers.JoinTimeout, Idempotent: true})
}
