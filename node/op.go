package node

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/policy"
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
type OpOption func(*operation)

// Idempotent declares that running the handler twice does no harm. A run that
// a crash cut short then starts again, where otherwise it is left interrupted.
func Idempotent() OpOption { return func(op *operation) { op.Idempotent = true } }

// Transactional runs the handler in the transaction that records its reply,
// which it gets from postgres.Tx. Its writes there take effect exactly once. An
// error rolls them back. After a crash, a shutdown or a failure of the database
// the handler starts again, so whatever else it does may be repeated, and a
// reply that it had begun to stream is interrupted.
func Transactional() OpOption { return func(op *operation) { op.transactional = true } }

// DefaultTimeout sets the deadline of calls that set none. The default is 10 minutes.
func DefaultTimeout(d time.Duration) OpOption { return func(op *operation) { op.Timeout = d } }

// InPool runs the operation in one of Config.Pools, which others may share. By
// default an operation has a pool of its own, with the default limits.
func InPool(name string) OpOption { return func(op *operation) { op.poolName = name } }

type operation struct {
	Op
	handler  Handler
	poolName string
	pool     *core.Pool
	forecast policy.Forecast // of its replies
	// transactional is not advertised: unlike idempotence, it holds on one ledger only.
	transactional bool
}

// rerunnable reports whether a run that was cut short may start again.
func (op *operation) rerunnable() bool { return op.Idempotent || op.transactional }

// Handle registers an operation, before or after Start. Like http.Handle, it
// panics on a mistake in the program: a name that is taken or holds anything
// but letters, digits and . _ - / :, a pool that does not exist, or a
// Transactional operation on a ledger that has no transactions.
func (n *Node) Handle(name string, h Handler, opts ...OpOption) {
	op := &operation{Op: Op{Name: name, Timeout: protocol.DefaultTimeout}, handler: h}
	for _, opt := range opts {
		opt(op)
	}
	if op.pool = n.pools.Named(op.poolName); op.poolName == "" {
		op.pool = core.NewPool(name, policy.PoolLimits{}, 0)
	}
	op.Timeout = min(op.Timeout, n.cfg.Limits.Timeout)
	if op.transactional && (n.ledger == nil || !n.ledger.CanTransact()) {
		panic(fmt.Sprintf("node: operation %q is transactional, so Config.Ledger must come from postgres.Open", name))
	}
	if err := n.ops.add(op); err != nil {
		panic("node: " + err.Error())
	}
	n.announce()
}

// maxOps keeps HELLO within its header limit.
const maxOps = 400

// operations is what a node serves. Readers take the current map without a lock.
type operations struct {
	mu     sync.Mutex // orders writers
	byName atomic.Pointer[map[string]*operation]
}

func (o *operations) init() { o.byName.Store(&map[string]*operation{}) }

func (o *operations) add(op *operation) error {
	if err := protocol.CheckOp(op.Name); err != nil {
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	next := maps.Clone(*o.byName.Load())
	switch {
	case op.handler == nil || op.Timeout <= 0:
		return fmt.Errorf("operation %q needs a handler and a positive timeout", op.Name)
	case op.pool == nil:
		return fmt.Errorf("operation %q: there is no pool %q in Config.Pools", op.Name, op.poolName)
	case next[op.Name] != nil:
		return fmt.Errorf("operation %q is registered twice", op.Name)
	case len(next) == maxOps:
		return fmt.Errorf("operation %q: a node has at most %d", op.Name, maxOps)
	}
	next[op.Name] = op
	o.byName.Store(&next)
	return nil
}

func (o *operations) find(name string) *operation { return (*o.byName.Load())[name] }

func (o *operations) sorted() []*operation {
	return slices.SortedFunc(maps.Values(*o.byName.Load()), func(a, b *operation) int { return cmp.Compare(a.Name, b.Name) })
}
