package node

import (
	"context"
	"math"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/policy"
)

// Usage is what a node holds in memory for requests and replies.
type Usage = policy.Usage

// Usage is what counts against Limits.NodeBytes now.
func (n *Node) Usage() Usage { return n.rt.Quota.Usage() }

// Reserve returns an empty reservation, with which package gateway counts
// the memory of a local client's call that will be made with ctx.
// Together, reservations count against Limits.PeerBytes as if they were one
// peer's, and against Limits.NodeBytes. The caller must release it.
func (n *Node) Reserve(ctx context.Context) *policy.Reservation {
	if parent := core.ParentOf(ctx); parent != nil {
		return n.rt.Quota.Reserve(int(parent.Ancestry().Hops) - 1)
	}
	return n.rt.Quota.Reserve(math.MaxInt)
}
