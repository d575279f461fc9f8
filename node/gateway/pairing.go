package gateway

import (
	"context"
	"net/http"
	"time"

	"github.com/wilco-p2p/wilco/node"
)

// Invitation asks for a ticket; see node.Invitation.
type Invitation struct {
	Ops  []string `json:"ops,omitempty"`
	Life Millis   `json:"life_ms,omitempty"`
	Name string   `json:"name,omitempty"`
	Self string   `json:"self,omitempty"`
}

// Ticket lets one peer join; see node.Ticket.
type Ticket struct {
	Text    string    `json:"ticket"`
	Ops     []string  `json:"ops"`
	Expires time.Time `json:"expires"`
}

// Joining redeems a ticket; see node.JoinOptions.
type Joining struct {
	Ticket string `json:"ticket"`
	Name   string `json:"name,omitempty"`
	Self   string `json:"self,omitempty"`
}

// Joined is the inviter, as it was saved; see node.Joined.
type Joined struct {
	Name string   `json:"name"`
	ID   string   `json:"id"`
	Ops  []string `json:"ops"`
	As   string   `json:"as"`
}

type withdrawal struct {
	Withdrawn int `json:"withdrawn"`
}

func (g *Gateway) invite(w http.ResponseWriter, r *http.Request) error {
	var inv Invitation
	if err := decodeBody(w, r, maxSettings, &inv); err != nil {
		return err
	}
	ticket, err := g.node.Invite(node.Invitation{Ops: inv.Ops, Life: inv.Life.Duration(), Name: inv.Name, Self: inv.Self})
	if err != nil {
		return unsaved(err)
	}
	return writeJSON(w, Ticket(ticket))
}

func (g *Gateway) withdrawInvites(w http.ResponseWriter, _ *http.Request) error {
	count, err := g.node.WithdrawInvites()
	if err != nil {
		return unsaved(err)
	}
	return writeJSON(w, withdrawal{count})
}

func (g *Gateway) join(w http.ResponseWriter, r *http.Request) error {
	var j Joining
	if err := decodeBody(w, r, maxSettings, &j); err != nil {
		return err
	}
	joined, err := g.node.Join(r.Context(), j.Ticket, node.JoinOptions{Name: j.Name, Self: j.Self})
	if err != nil {
		return unsaved(err)
	}
	return writeJSON(w, Joined(joined))
}

// Invite makes a ticket.
func (c *Client) Invite(ctx context.Context, inv Invitation) (ticket Ticket, err error) {
	err = c.exchange(ctx, http.MethodPost, pathOf("invites"), inv, &ticket)
	return ticket, err
}

// WithdrawInvites makes every unused ticket worthless, and says how many there were.
func (c *Client) WithdrawInvites(ctx context.Context) (int, error) {
	var done withdrawal
	err := c.exchange(ctx, http.MethodDelete, pathOf("invites"), nil, &done)
	return done.Withdrawn, err
}

// Join redeems a ticket, and saves the inviter.
func (c *Client) Join(ctx context.Context, j Joining) (joined Joined, err error) {
	err = c.exchange(ctx, http.MethodPost, pathOf("join"), j, &joined)
	return joined, err
}
