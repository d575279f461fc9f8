package node

import (
	"errors"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/caller"
)

// Route gives options to every call of Op on Peer. Where several routes match,
// all apply: the more particular overrides the less, and the call's own options
// override both. Queued sends take no route.
type Route struct {
	// Peer is a peer or a group. A route for a peer's name also applies to calls
	// by its ID or address, and the other way round. Empty matches any, and an
	// empty Op any of the program's own.
	Peer, Op string
	// Options are any of Timeout, Share, Through, WithBreaker, Check, Hedge,
	// Fallbacks, Reserve and Meta.
	Options []CallOption
}

// planned is an option that edits the call's plan or, unless ok, fails the call.
func planned(ok bool, mistake string, edit func(*caller.Plan)) CallOption {
	return func(o *caller.Options) {
		p := o.EditPlan()
		edit(p)
		if !ok {
			p.Mistake = errors.New(mistake)
		}
	}
}

// Timeout caps the call's deadline, and stands in for the operation's own.
func Timeout(d time.Duration) CallOption {
	return planned(d > 0, "a timeout must be positive", func(p *caller.Plan) { p.Timeout = d })
}

// Share gives the call only that fraction of the time that it would have had,
// so that the steps after it get theirs.
func Share(fraction float64) CallOption {
	return planned(fraction > 0 && fraction <= 1, "a share is above 0 and at most 1", func(p *caller.Plan) { p.Share = fraction })
}

// Through makes the call hold a slot in one of Config.Pools. If the pool is full
// the call fails as ErrBusy, and nothing is sent.
func Through(pool string) CallOption {
	return planned(true, "", func(p *caller.Plan) { p.Pool = pool })
}

// Check turns a reply for which f returns an error into ErrInvalidReply, which
// counts against the breaker. Stream then yields nothing until all is checked.
func Check(f func(reply []byte) error) CallOption {
	return planned(true, "", func(p *caller.Plan) { p.Check = f })
}

// Hedge asks a second member of a group if the first has not replied after d,
// and takes the first reply. It does so only for an idempotent operation, with
// no key, within the retry budget. Stream then yields the reply whole, and
// Progress hears nothing.
func Hedge(d time.Duration) CallOption {
	return planned(d > 0, "a hedging delay must be positive", func(p *caller.Plan) { p.Hedge = d })
}

// Group is one name for several peers that serve the same operations. A call
// goes to the healthy member at which this node has the fewest calls.
//
// Members that advertise one ledger are one receiver, and a call moves freely
// among them. It moves to another member only if it is proven not to have run,
// or is idempotent. A key always goes to the same member's ledger.
type Group struct {
	// Members are at most 64 peers. Changing them moves some keys.
	Members []string
	// SharedLedger promises that all members use one ledger. Without it, a key
	// waits for its own member if this process has never yet reached that one.
	SharedLedger bool
}

// maxMembers is the size of the largest group.
const maxMembers = 64
