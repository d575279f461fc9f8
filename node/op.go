package node

import (
	"context"
	"fmt"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/receiver"
	"github.com/wilco-p2p/wilco/protocol"
)

// Handler does an operation's work. Its context ends with the deadline or a
// cancel, for the reason that context.Cause gives, and never because a
// connection broke. The node keeps the reply, which must not change afterwards.
//
// An error's text goes to the caller, as ErrFailed. TryLater, Overloaded,
// BadRequest, Deliberate, Crashed and Unsure say something else.
type Handler func(ctx context.Context, req *Request) ([]byte, error)

// Op describes an operation.
type Op struct {
	Name string
	// Timeout is the deadline of a call that sets none.
	Timeout    time.Duration
	Idempotent bool
}

// OpOption changes how an operation is served.
type OpOption func(*receiver.Operation)

// Idempotent declares that running the handler twice does no harm. A run that
// a crash cut short then starts again, where otherwise it is left interrupted.
func Idempotent() OpOption { return func(op *receiver.Operation) { op.Idempotent = true } }

// Transactional runs the handler in the transaction that records its reply,
// which it gets from postgres.Tx. Its writes there take effect exactly once. An
// error rolls them back. After a crash, a shutdown or a failure of the database
// the handler starts again, so whatever else it does may be repeated, and a
// reply that it had begun to stream is interrupted.
func Transactional() OpOption { return func(op *receiver.Operation) { op.Transactional = true } }

// DefaultTimeout sets the deadline of calls that set none. The default is 10 minutes.
func DefaultTimeout(d time.Duration) OpOption { return func(op *receiver.Operation) { op.Timeout = d } }

// InPool runs the operation in one of Config.Pools, which others may share. By
// default an operation has a pool of its own, with the default limits.
func InPool(name string) OpOption { return func(op *receiver.Operation) { op.PoolName = name } }

// Handle registers an operation, before or after Start. Like http.Handle, it
// panics on a mistake in the program: a name that is taken or holds anything
// but letters, digits and . _ - / :, a pool that does not exist, or a
// Transactional operation on a ledger that has no transactions.
//
// Names that begin with "wilco." are reserved. Of those it takes only OpEcho and
// OpInspect, which a node does not serve by itself.
func (n *Node) Handle(name string, h Handler, opts ...OpOption) {
	if core.Reserved(name) && name != OpEcho && name != OpInspect {
		panic(fmt.Sprintf("node: operation %q: names that begin with %q are reserved; choose another", name, protocol.ReservedPrefix))
	}
	op := &receiver.Operation{Name: name, Timeout: protocol.DefaultTimeout, ChecksProtocol: speaks(h)}
	for _, opt := range opts {
		opt(op)
	}
	if h != nil {
		if !core.Reserved(name) {
			h = intercept(h, n.cfg.HandlerInterceptors)
		}
		op.Handler = func(ctx context.Context, req receiver.Request) ([]byte, error) { return h(ctx, newRequest(&req)) }
	}
	n.register(op)
}

func (n *Node) register(op *receiver.Operation) {
	if err := n.receiver.Register(op); err != nil {
		panic("node: " + err.Error())
	}
	n.links.Announce()
}

// ownOps are the names of the program's own operations.
func (n *Node) ownOps() (names []string) {
	for _, op := range n.receiver.Operations() {
		if !core.Reserved(op.Name) {
			names = append(names, op.Name)
		}
	}
	return names
}
