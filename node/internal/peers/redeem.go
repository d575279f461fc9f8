package peers

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/wilco-p2p/wilco/node/internal/saved"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// This file is the inviter's side of pairing. The body of a core.OpJoin request is
// the ticket's proof and then a suggested name, and its reply the name that was saved.

const (
	proofSize   = sha256.Size
	maxJoinBody = 256
	// Each peer has a rate of its own, so that guessers cannot use up a joiner's.
	// The transport bounds how many strangers there are.
	joinInterval = time.Second
	joinBurst    = 5
	maxJoiners   = 1024
)

// ExpectsJoin reports whether a join request with a body of this length is worth reading.
func (d *Directory) ExpectsJoin(length int) bool {
	return length <= maxJoinBody && len(d.roster.Load().saved.Invites) > 0
}

// ScreenJoin refuses a join request that has no good ticket. It comes before the
// ledger, so that strangers can write nothing there. A body that was not read is nil.
func (d *Directory) ScreenJoin(peer transport.PeerID, body []byte) *protocol.Fault {
	limiter := rate.NewLimiter(rate.Every(joinInterval), joinBurst)
	if known, ok, _ := d.joinRates.PeekOrAdd(peer, limiter); ok {
		limiter = known
	}
	if !limiter.Allow() {
		f := protocol.Faultf(protocol.Busy, protocol.RanNo, "too many attempts to join")
		f.RetryAfter = protocol.ToMillis(joinInterval)
		return f
	}
	if _, _, err := d.examine(d.roster.Load(), peer, body); err != nil {
		return protocol.Faultf(protocol.Denied, protocol.RanNo, "%v", err)
	}
	return nil
}

// examine finds the invite that body proves. One that peer itself has used is
// good, for a retry, while the peer keeps a saved grant.
func (d *Directory) examine(r *roster, peer transport.PeerID, body []byte) (key string, _ saved.Invite, err error) {
	key = inviteKey(body[:min(len(body), proofSize)])
	invite, known := r.saved.Invites[key]
	switch {
	case !known:
		err = errUnknownTicket
	case invite.UsedBy == peer.String() && len(r.saved.Peers[peer].Grants) > 0:
	case invite.UsedBy != "":
		err = errors.New("the ticket has already been used")
	case !outstanding(invite, d.now()):
		err = expired(invite.Expires)
	}
	return key, invite, err
}

var errUnknownTicket = errors.New("the inviter does not know this ticket: it was altered or withdrawn")

func expired(at time.Time) error {
	return fmt.Errorf("the ticket expired at %s", at.UTC().Format(time.RFC3339))
}

// Redeem spends the invite and saves the joiner, in one write. refusal says what is
// wrong with the ticket, and err that it could not be spent.
func (d *Directory) Redeem(joiner string, body []byte) (name string, refusal, err error) {
	peer, err := transport.ParsePeerID(joiner)
	if err != nil {
		return "", nil, err
	}
	err = d.save(func(r *roster) error {
		key, invite, err := d.examine(r, peer, body)
		refusal, name = err, r.saved.Peers[peer].Name
		if err != nil || invite.UsedBy != "" {
			return nil
		}
		// A suggestion is never taken as it stands: it might be a name that the
		// operator has removed, and still uses somewhere.
		name = r.nameFor(peer, invite.Name, string(body[proofSize:]))
		r.save(name, transport.Address{Peer: peer}, invite.Ops)
		invite.UsedBy = peer.String()
		r.saved.Invites[key] = invite
		return nil
	})
	switch {
	case err != nil:
		d.cfg.Runtime.Log.Error("a peer could not join", "peer", peer.String(), "error", err)
		return "", nil, errors.New("the inviter could not save its peers; the ticket is still good")
	case refusal != nil:
		return "", refusal, nil
	}
	d.cfg.Runtime.Log.Info("a peer joined", "peer", peer.String(), "name", name)
	return name, nil, nil
}
