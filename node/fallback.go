package node

import (
	"bytes"
	"cmp"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/caller"
)

// Fallback is one way to answer a call that has failed.
type Fallback struct{ way caller.Fallback }

// Alternate sends the same body to another peer, or to a simpler operation. An
// empty peer or op is the call's own. It takes its own route, with that route's
// metadata unless the call has its own. It is skipped if the work might then be
// done twice: unless the operation is idempotent, the call must have no key and
// be proven not to have run. If the first peer may have the request, as it always
// may with a key, the alternate's handler sends only idempotent steps.
func Alternate(peer, op string) Fallback {
	return Fallback{caller.Fallback{Kind: DegradedAlternate, Peer: peer, Op: op}}
}

// LastGood is the last real reply to the same peer, operation, body, metadata
// and key, if it is at most maxAge old. Zero is any age. Calls with this
// fallback keep their replies in memory, up to 4,096 and 64 MiB in all.
func LastGood(maxAge time.Duration) Fallback {
	return Fallback{caller.Fallback{Kind: DegradedCached, MaxAge: maxAge}}
}

// Partial is the chunks that came before the failure, if any did. missing names
// what such a reply lacks.
func Partial(missing string) Fallback {
	return Fallback{caller.Fallback{Kind: DegradedPartial, Text: []byte(cmp.Or(missing, "the end of the reply"))}}
}

// Static is a fixed reply.
func Static(reply []byte) Fallback {
	return Fallback{caller.Fallback{Kind: DegradedStatic, Text: bytes.Clone(reply)}}
}

// Fallbacks are tried in order if the call fails for any reason but a cancel or
// its own mistake. They need AcceptDegraded. Once Stream has yielded a chunk,
// only Partial applies.
func Fallbacks(list ...Fallback) CallOption {
	ways, ok := make([]caller.Fallback, len(list)), true // never nil, so that an empty list overrides a route's
	for i, f := range list {
		ways[i], ok = f.way, ok && f.way.Kind != ""
	}
	return planned(ok, "a fallback is made by Alternate, LastGood, Partial or Static", func(p *caller.Plan) { p.Fallbacks = ways })
}

// Reserve is how much of the call's time, at most half, is kept for its
// fallbacks. The default is a third if one of them is an Alternate, and otherwise
// a tenth, up to 100 ms.
func Reserve(d time.Duration) CallOption {
	return planned(d > 0, "the time reserved for fallbacks must be positive", func(p *caller.Plan) { p.Reserve = d })
}

// AcceptDegraded lets the call succeed with a degraded reply, and sets *mark to
// say whether it did. A handler that takes one has its own reply marked too.
//
// Without this option no fallback is used, and a reply that the peer marked is
// ErrInvalidReply, so nobody takes a degraded reply for a real one.
func AcceptDegraded(mark *Degraded) CallOption {
	return func(o *caller.Options) { o.Degraded = mark }
}
