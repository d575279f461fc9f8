package node

import (
	"context"

	"github.com/wilco-p2p/wilco/node/internal/caller"
	"github.com/wilco-p2p/wilco/node/internal/caller/fsm"
)

// Query names a request that this node's identity made, in this process or another.
type Query struct {
	// ID names it, or else Op and Key do.
	ID      ID
	Op, Key string
	// Peer is the peer or group to ask, if it is neither a send nor a call under way here.
	Peer string
	// Wait asks for the request's end, however long that takes.
	Wait bool
}

// Result says how far a request has come and, if it is over, gives its reply or
// its failure in the RequestStatus. The error is for a query that got no answer. It
// is an *Error whose Ran is unknown: not even ErrNotFound proves anything, since
// a peer forgets a plain call once its caller has the result.
//
// The outbox keeps a send's reply for 7 days, and its failure until Resolve
// dismisses it.
func (n *Node) Result(ctx context.Context, q Query) (RequestStatus, error) {
	return n.outbox.Query(ctx, caller.Query(q), fsm.Follow)
}

// Cancel stops a request, and reports on it as Result does. One that is running
// may go on for a while, or even succeed. A send's cancel is on disk when Cancel
// returns, and is delivered as the send would have been.
func (n *Node) Cancel(ctx context.Context, q Query) (RequestStatus, error) {
	return n.outbox.Query(ctx, caller.Query(q), fsm.Cancel)
}
