package node

import "github.com/wilco-p2p/wilco/node/internal/core"

// DegradedKind says what stood in for the real reply.
type DegradedKind = core.DegradedKind

// The kinds of degraded reply.
const (
	DegradedAlternate = core.DegradedAlternate // another peer's, or a simpler operation's
	DegradedCached    = core.DegradedCached    // an earlier reply to the same request
	DegradedPartial   = core.DegradedPartial   // some of the work
	DegradedStatic    = core.DegradedStatic    // a fixed reply
)

// Degraded marks a reply that is not the real one, or that was made from one that
// was not. Its zero value stands for a real reply, and its String method is safe for
// a terminal. Its fields are:
//
//	Kind    DegradedKind
//	Cause   Code          // the failure that the fallback covered, if there was one
//	Age     time.Duration // of a cached reply
//	Missing string        // what a partial reply lacks; it may be a peer's text
//	Err     *Error        // the failure in full; nil if it was further down the chain
type Degraded = core.Degraded

// DegradedOf reads the mark in a result's metadata.
func DegradedOf(meta map[string]string) Degraded { return core.DegradedOf(meta) }
