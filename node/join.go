package node

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/saved"
	"github.com/wilco-p2p/wilco/node/internal/ticket"
	"github.com/wilco-p2p/wilco/transport"
)

const (
	// joinTimeout allows for a dial through a relay over slow paths.
	joinTimeout = time.Minute
	// lateJoinTimeout is for a ticket that has expired by this node's clock, which may be wrong.
	lateJoinTimeout = 3 * time.Second
)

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
	t, proof, err := ticket.Parse(text)
	if err != nil {
		return Joined{}, mistake(err)
	}
	addr, _ := t.Address() // Parse has checked it
	if addr.Peer == n.identity.ID() {
		return Joined{}, mistake(errors.New("this node made the ticket; join from the other node's directory"))
	}
	joined := Joined{ID: addr.Peer.String(), Ops: t.Ops}
	choose := func(r *roster) (err error) {
		if joined.Name = n.nameFor(r, addr.Peer, saved.Suggestion(t.Name), t.Name); opts.Name != "" {
			joined.Name, err = n.freeName(r, opts.Name, addr.Peer)
		}
		return mistake(err)
	}
	// What would keep the inviter from being saved should not cost the ticket.
	if err := n.savePeers(choose); err != nil {
		return Joined{}, err
	}
	body := slices.Concat(proof[:], []byte(saved.Suggestion(opts.Self)))
	if joined.As, err = n.knock(ctx, addr, body, time.Unix(t.Expires, 0)); err != nil {
		return Joined{}, err
	}
	err = n.savePeers(func(r *roster) error {
		err := choose(r)
		r.save(joined.Name, addr, nil)
		return err
	})
	if err != nil {
		return Joined{}, err
	}
	return joined, nil
}

// knock takes no route, so that no fallback shows the proof to another peer.
func (n *Node) knock(ctx context.Context, inviter transport.Address, body []byte, expires time.Time) (as string, _ error) {
	timeout, late := joinTimeout, !n.wallClock().Before(expires)
	if late {
		timeout = lateJoinTimeout
	}
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reply, e := n.newCall(inviter.String(), opJoin, body, nil).do(bounded)
	if e == nil {
		as, _ = saved.Name(string(reply)) // only a name is worth showing
		return as, nil
	}
	refused := e.Code == ErrDenied || e.Code == ErrBadRequest && e.Ran == RanYes
	why := e.Message
	switch {
	case refused && strings.HasPrefix(why, "the ticket "):
	case late && ctx.Err() == nil:
		why = expired(expires).Error()
	case refused && e.Ran == RanNo:
		why = errUnknownTicket.Error()
	default:
		return "", e
	}
	return "", &Error{Code: ErrDenied, Ran: RanNo, Message: why}
}
