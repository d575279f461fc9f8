package peers

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/saved"
	"github.com/wilco-p2p/wilco/node/internal/ticket"
)

const (
	defaultInviteLife = time.Hour
	maxInviteLife     = 30 * 24 * time.Hour
	// inviteMemory is how long after it expires an invite is still told from an unknown one.
	inviteMemory = 24 * time.Hour
	maxInvites   = 1024
)

// Invitation is what a ticket offers. Package node documents its fields.
type Invitation struct {
	Ops        []string
	Life       time.Duration
	Name, Self string
}

// Ticket lets one peer join.
type Ticket struct {
	Text    string
	Ops     []string
	Expires time.Time
}

// Invite makes a ticket for a node that listens at addrs. A relay may invite although it serves nothing.
func (d *Directory) Invite(inv Invitation, addrs []string, relay bool) (Ticket, error) {
	t, err := d.newTicket(inv, addrs, relay)
	if err != nil {
		return Ticket{}, core.Mistake(err)
	}
	text, proof, err := t.Encode()
	if err != nil {
		return Ticket{}, core.Mistake(err)
	}
	invite := saved.Invite{Ops: t.Ops, Expires: time.Unix(t.Expires, 0).UTC()}
	err = d.save(func(r *roster) (err error) {
		if inv.Name != "" {
			invite.Name, err = r.freeName(inv.Name, "")
		}
		err = cmp.Or(err, makeRoom(r.saved.Invites, d.now()))
		r.saved.Invites[inviteKey(proof[:])] = invite
		return core.Mistake(err)
	})
	if err != nil {
		return Ticket{}, err
	}
	return Ticket{text, slices.Clone(invite.Ops), invite.Expires}, nil
}

// WithdrawInvites makes every unused ticket worthless, and says how many there were.
func (d *Directory) WithdrawInvites() (count int, err error) {
	err = d.save(func(r *roster) error {
		for key, invite := range r.saved.Invites {
			if outstanding(invite, d.now()) {
				delete(r.saved.Invites, key)
				count++
			}
		}
		return nil
	})
	return count, err
}

func inviteKey(proof []byte) string {
	sum := sha256.Sum256(proof)
	return hex.EncodeToString(sum[:])
}

func outstanding(i saved.Invite, now time.Time) bool { return i.UsedBy == "" && now.Before(i.Expires) }

// makeRoom forgets old invites and, if it must, all that are used or expired.
func makeRoom(invites map[string]saved.Invite, now time.Time) error {
	maps.DeleteFunc(invites, func(_ string, i saved.Invite) bool { return now.Sub(i.Expires) > inviteMemory })
	if len(invites) >= maxInvites {
		maps.DeleteFunc(invites, func(_ string, i saved.Invite) bool { return !outstanding(i, now) })
	}
	if len(invites) >= maxInvites {
		return fmt.Errorf("%d tickets are unused, which is the limit; withdraw them, or let some expire", maxInvites)
	}
	return nil
}

func (d *Directory) newTicket(inv Invitation, addrs []string, relay bool) (t *ticket.Ticket, err error) {
	life := cmp.Or(inv.Life, defaultInviteLife)
	t = &ticket.Ticket{
		Peer: []byte(d.cfg.Self), Places: farthest(addrs), Secret: make([]byte, ticket.SecretSize),
		Expires: d.now().Add(life + time.Second - 1).Unix(),
	}
	switch {
	case life < 0 || life > maxInviteLife:
		return nil, fmt.Errorf("a ticket cannot last %v; the limit is %v", life, maxInviteLife)
	case len(t.Places) == 0:
		return nil, errors.New("this node is not listening, so nobody could reach it to join")
	case inv.Self != "":
		t.Name = saved.Suggestion(inv.Self)
	}
	rand.Read(t.Secret)
	t.Ops, err = d.offered(inv.Ops, relay)
	return t, err
}

// offered is what a ticket for ops grants.
func (d *Directory) offered(ops []string, relay bool) (Grant, error) {
	served := d.cfg.Ops()
	if len(ops) == 0 {
		ops = served
	}
	if len(ops) == 0 && !relay {
		return nil, fmt.Errorf("this node serves no operation; to grant whatever it serves later, name %q", AllOps)
	}
	offer, err := d.checkGrant(ops)
	for _, op := range offer {
		if err == nil && op != AllOps && op != core.OpInspect && !slices.Contains(served, op) {
			err = fmt.Errorf("this node serves no operation %q", op)
		}
	}
	return offer, err
}

// farthest leaves out loopback, which means nothing elsewhere, if there is anything else.
func farthest(addrs []string) []string {
	far := slices.DeleteFunc(slices.Clone(addrs), func(addr string) bool {
		return strings.HasPrefix(addr, "127.") || strings.HasPrefix(addr, "[::1]")
	})
	if len(far) > 0 {
		addrs = far
	}
	return addrs[:min(len(addrs), ticket.MaxPlaces)]
}
