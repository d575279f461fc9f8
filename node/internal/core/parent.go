package core

import (
	"context"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
)

// Parent is a running request, as the calls that its handler makes see it.
type Parent interface {
	Ancestry() Ancestry
	// NoteFailure tells of a call that failed, which the handler may pass on.
	NoteFailure(Error)
	// MarkDegraded tells of a degraded reply that the handler was given.
	MarkDegraded(Degraded)
}

// Ancestry is what a call inherits from its parent (spec H1 to H8).
type Ancestry struct {
	Key      dedup.Key
	Deadline time.Time
	// Hops is how many receivers, the parent's included, the chain may still reach.
	Hops uint64
	// Path is the parent's own, and Token what it adds for its calls.
	Path  []uint64
	Token uint64

	Steps *Steps
	// Ledger records the steps. It is nil if the parent runs in another process.
	Ledger *dedup.Ledger
	// Elsewhere means that another peer may have taken steps which Ledger does not show.
	Elsewhere bool
}

// ParentKey is the key of a Parent among a context's values.
type ParentKey struct{}

// ParentOf is the request whose handler has ctx, or nil.
func ParentOf(ctx context.Context) Parent {
	p, _ := ctx.Value(ParentKey{}).(Parent)
	return p
}
