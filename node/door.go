package node

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"github.com/wilco-p2p/wilco/node/internal/saved"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// opJoin is the operation by which a stranger redeems a ticket. Its body is the
// ticket's proof and then a suggested name, and its reply the name that was saved.
const opJoin = protocol.ReservedPrefix + "join"

const (
	proofSize   = sha256.Size
	maxJoinBody = 256
	// Each peer has a rate of its own, so that guessers cannot use up a joiner's.
	// The transport bounds how many strangers there are.
	knockInterval = time.Second
	knockBurst    = 5
	maxKnockers   = 1024
)

// door is the inviter's side of pairing. It turns a request without a good
// ticket away before the ledger, so that strangers can write nothing there.
type door struct {
	node *Node
	// open registers opJoin, which a node that has never invited does not have.
	open     func()
	knockers *lru.Cache[transport.PeerID, *rate.Limiter]
}

func (d *door) init(n *Node) {
	d.node = n
	d.knockers, _ = lru.New[transport.PeerID, *rate.Limiter](maxKnockers) // fails only for a size below 1
	d.open = sync.OnceFunc(func() { n.Handle(opJoin, d.redeem, Idempotent(), DefaultTimeout(joinTimeout)) })
	if d.hears(0) {
		d.open()
	}
}

// hears reports whether a body of this length is worth reading.
func (d *door) hears(length int) bool {
	return length <= maxJoinBody && len(d.node.peers.roster.Load().saved.Invites) > 0
}

// admits answers q itself if it returns false.
func (d *door) admits(q *question) bool {
	peer := q.session.link.Peer()
	limiter := rate.NewLimiter(rate.Every(knockInterval), knockBurst)
	if known, ok, _ := d.knockers.PeekOrAdd(peer, limiter); ok {
		limiter = known
	}
	var f *protocol.Fault
	if !limiter.Allow() {
		f = protocol.Faultf(ErrBusy, q.unlooked(), "too many attempts to join")
		f.RetryAfter = protocol.ToMillis(knockInterval)
	} else if _, _, err := d.examine(d.node.peers.roster.Load(), peer, q.body); err != nil {
		f = protocol.Faultf(ErrDenied, q.unlooked(), "%v", err)
	} else {
		return true
	}
	q.reject(f)
	return false
}

// examine finds the invite that body proves. One that peer itself has used is
// good, for a retry, while the peer keeps a saved grant.
func (d *door) examine(r *roster, peer transport.PeerID, body []byte) (key string, _ saved.Invite, err error) {
	key = inviteKey(body[:min(len(body), proofSize)])
	invite, known := r.saved.Invites[key]
	switch {
	case !known:
		err = errUnknownTicket
	case invite.UsedBy == peer.String() && len(r.saved.Peers[peer].Grants) > 0:
	case invite.UsedBy != "":
		err = errors.New("the ticket has already been used")
	case !outstanding(invite, d.node.wallClock()):
		err = expired(invite.Expires)
	}
	return key, invite, err
}

var errUnknownTicket = errors.New("the inviter does not know this ticket: it was altered or withdrawn")

func expired(at time.Time) error {
	return fmt.Errorf("the ticket expired at %s", at.UTC().Format(time.RFC3339))
}

// redeem spends the invite and saves the joiner, in one write.
func (d *door) redeem(_ context.Context, req *Request) ([]byte, error) {
	n, peer := d.node, req.run.peer
	var name string
	var refusal error
	err := n.savePeers(func(r *roster) error {
		key, invite, err := d.examine(r, peer, req.Body)
		if refusal, name = err, r.saved.Peers[peer].Name; err != nil || invite.UsedBy != "" {
			return nil
		}
		// A suggestion is never taken as it stands: it might be a name that the
		// operator has removed, and still uses somewhere.
		name = n.nameFor(r, peer, invite.Name, string(req.Body[proofSize:]))
		r.save(name, transport.Address{Peer: peer}, invite.Ops)
		invite.UsedBy = peer.String()
		r.saved.Invites[key] = invite
		return nil
	})
	switch {
	case err != nil:
		n.log.Error("a peer could not join", "peer", req.Caller, "error", err)
		return nil, errors.New("the inviter could not save its peers; the ticket is still good")
	case refusal != nil:
		return nil, BadRequest(refusal)
	}
	n.log.Info("a peer joined", "peer", req.Caller, "name", name)
	return []byte(name), nil
}
