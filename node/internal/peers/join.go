package peers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/saved"
	"github.com/wilco-p2p/wilco/node/internal/ticket"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

const (
	// JoinTimeout allows for a dial through a relay over slow paths.
	JoinTimeout = time.Minute
	// lateJoinTimeout is for a ticket that has expired by this node's clock, which may be wrong.
	lateJoinTimeout = 3 * time.Second
)

// Joined is the inviter, as it was saved. Package node documents its fields.
type Joined struct {
	Name, ID string
	Ops      []string
	As       string
}

// CallFunc makes a call that takes no route, so that no fallback shows a ticket's
// proof to another peer.
type CallFunc func(ctx context.Context, peer, op string, body []byte) ([]byte, *core.Error)

// Join redeems a ticket, and saves the inviter under name, or one that the ticket
// suggests. self is what the inviter is asked to call this node.
func (d *Directory) Join(ctx context.Context, call CallFunc, text, name, self string) (Joined, error) {
	t, proof, err := ticket.Parse(text)
	if err != nil {
		return Joined{}, core.Mistake(err)
	}
	addr, _ := t.Address() // Parse has checked it
	if addr.Peer == d.cfg.Self {
		return Joined{}, core.Mistake(errors.New("this node made the ticket; join from the other node's directory"))
	}
	joined := Joined{ID: addr.Peer.String(), Ops: t.Ops}
	choose := func(r *roster) (err error) {
		joined.Name = r.nameFor(addr.Peer, saved.Suggestion(t.Name), t.Name)
		if name != "" {
			joined.Name, err = r.freeName(name, addr.Peer)
		}
		return core.Mistake(err)
	}
	// What would keep the inviter from being saved should not cost the ticket.
	if err := d.save(choose); err != nil {
		return Joined{}, err
	}
	body := slices.Concat(proof[:], []byte(saved.Suggestion(self)))
	joined.As, err = d.present(ctx, call, addr, body, time.Unix(t.Expires, 0))
	if err != nil {
		return Joined{}, err
	}
	err = d.save(func(r *roster) error {
		err := choose(r)
		r.save(joined.Name, addr, nil)
		return err
	})
	if err != nil {
		return Joined{}, err
	}
	return joined, nil
}

// present shows the ticket's proof to the inviter, and returns the name that it gave this node.
func (d *Directory) present(ctx context.Context, call CallFunc, inviter transport.Address, body []byte, expires time.Time) (as string, _ error) {
	timeout, late := JoinTimeout, !d.now().Before(expires)
	if late {
		timeout = lateJoinTimeout
	}
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reply, e := call(bounded, inviter.String(), core.OpJoin, body)
	if e == nil {
		as, _ = saved.Name(string(reply)) // only a name is worth showing
		return as, nil
	}
	refused := e.Code == protocol.Denied || e.Code == protocol.BadRequest && e.Ran == protocol.RanYes
	why := e.Message
	switch {
	case refused && late:
		why = fmt.Sprintf("%v by this node's clock, and the inviter says: %s", expired(expires), why)
	case refused:
	case late && ctx.Err() == nil:
		why = expired(expires).Error()
	default:
		return "", e
	}
	return "", &core.Error{Code: protocol.Denied, Ran: protocol.RanNo, Message: why}
}
