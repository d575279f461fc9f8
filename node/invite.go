package node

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
	t, err := n.newTicket(inv)
	if err != nil {
		return Ticket{}, mistake(err)
	}
	text, proof, err := t.Encode()
	if err != nil {
		return Ticket{}, mistake(err)
	}
	invite := saved.Invite{Ops: t.Ops, Expires: time.Unix(t.Expires, 0).UTC()}
	n.door.open()
	err = n.savePeers(func(r *roster) (err error) {
		if inv.Name != "" {
			invite.Name, err = n.freeName(r, inv.Name, "")
		}
		err = cmp.Or(err, makeRoom(r.saved.Invites, n.wallClock()))
		r.saved.Invites[inviteKey(proof[:])] = invite
		return mistake(err)
	})
	if err != nil {
		return Ticket{}, err
	}
	return Ticket{text, slices.Clone(invite.Ops), invite.Expires}, nil
}

// WithdrawInvites makes every unused ticket worthless, and says how many there were.
func (n *Node) WithdrawInvites() (count int, err error) {
	err = n.savePeers(func(r *roster) error {
		for key, invite := range r.saved.Invites {
			if outstanding(invite, n.wallClock()) {
				delete(r.saved.Invites, key)
				count++
			}
		}
		return nil
	})
	return count, err
}

func (n *Node) wallClock() time.Time { return n.cfg.Env.Wall(time.Now()) }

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

func (n *Node) newTicket(inv Invitation) (t *ticket.Ticket, err error) {
	life := cmp.Or(inv.Life, defaultInviteLife)
	t = &ticket.Ticket{
		Peer: []byte(n.identity.ID()), Places: n.places(), Secret: make([]byte, ticket.SecretSize),
		Expires: n.wallClock().Add(life + time.Second - 1).Unix(),
	}
	switch {
	case life < 0 || life > maxInviteLife:
		return nil, fmt.Errorf("a ticket cannot last %v; the limit is %v", life, maxInviteLife)
	case n.ledger == nil || len(t.Places) == 0:
		return nil, errors.New("this node is not listening, so nobody could reach it to join")
	case inv.Self != "":
		t.Name = saved.Suggestion(inv.Self)
	}
	rand.Read(t.Secret)
	t.Ops, err = n.offered(inv.Ops)
	return t, err
}

// offered is what a ticket for ops grants.
func (n *Node) offered(ops []string) (grant, error) {
	if len(ops) == 0 {
		for _, op := range n.ops.sorted() {
			if !reserved(op.Name) {
				ops = append(ops, op.Name)
			}
		}
	}
	if len(ops) == 0 && !n.cfg.Relay {
		return nil, fmt.Errorf("this node serves no operation; to grant whatever it serves later, name %q", AllOps)
	}
	offer, err := n.checkGrant(ops)
	for _, op := range offer {
		if err == nil && op != AllOps && op != OpInspect && (reserved(op) || n.ops.find(op) == nil) {
			err = fmt.Errorf("this node serves no operation %q", op)
		}
	}
	return offer, err
}

// places leaves out loopback, which means nothing elsewhere, if there is anything else.
func (n *Node) places() []string {
	host := n.host.Load()
	if host == nil {
		return nil
	}
	places := host.Addrs()
	far := slices.DeleteFunc(slices.Clone(places), func(place string) bool {
		return strings.HasPrefix(place, "127.") || strings.HasPrefix(place, "[::1]")
	})
	if len(far) > 0 {
		places = far
	}
	return places[:min(len(places), ticket.MaxPlaces)]
}
