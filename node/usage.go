package node

import (
	"context"
	"math"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/node/internal/receiver"
)

// Reservation is the memory that a node holds for one request of a local client.
// Package gateway takes one for each.
type Reservation = policy.Reservation

// Usage is what a node holds in memory for requests and replies.
type Usage = policy.Usage

// Usage is what counts against Limits.NodeBytes now.
func (n *Node) Usage() Usage { return n.rt.Quota.Usage() }

// Reserve returns an empty reservation, for a call that will be made with ctx.
// Together, reservations count against Limits.PeerBytes as if they were one
// peer's, and against Limits.NodeBytes. The caller must release it.
func (n *Node) Reserve(ctx context.Context) *Reservation {
	if parent := core.ParentOf(ctx); parent != nil {
		return n.rt.Quota.Reserve(int(parent.Ancestry().Hops) - 1)
	}
	return n.rt.Quota.Reserve(math.MaxInt)
}

// HopsLeft is how many receivers a call made with a [Request.Handoff] may reach,
// or math.MaxInt if handoff is none. Package gateway lets deeper calls go first.
func HopsLeft(handoff string) int { return receiver.HopsLeft(handoff) }
