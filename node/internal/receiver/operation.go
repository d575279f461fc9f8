package receiver

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/protocol"
)

// Handler does an operation's work.
type Handler func(ctx context.Context, req Request) ([]byte, error)

// Request is what a Handler is given. Its fields are those of node.Request.
type Request struct {
	Key   dedup.Key
	Op    string
	Body  []byte
	Meta  protocol.Meta
	Hops  int
	Again bool
	Run   *Run
}

// Operation is something that a node serves. It must not change once it is registered.
type Operation struct {
	Name    string
	Handler Handler
	// Timeout is the deadline of a call that sets none.
	Timeout    time.Duration
	Idempotent bool
	// Transactional is not advertised: unlike idempotence, it holds on one ledger only.
	Transactional bool
	// PoolName is empty for an operation that has a pool of its own.
	PoolName string
	// ChecksProtocol means that the handler itself looks at protocol.MetaProtocol.
	ChecksProtocol bool

	pool     *core.Pool
	forecast policy.Forecast // of the length of its replies
}

// Pool is where the operation runs, unless its caller has a pool.
func (op *Operation) Pool() *core.Pool { return op.pool }

// rerunnable reports whether a run that was cut short may start again.
func (op *Operation) rerunnable() bool { return op.Idempotent || op.Transactional }

// checkProtocol refuses a request that expects a protocol of an ordinary operation.
func (op *Operation) checkProtocol(meta protocol.Meta) *protocol.Fault {
	if expected := meta[protocol.MetaProtocol]; expected != "" && !op.ChecksProtocol {
		return protocol.Faultf(protocol.BadRequest, protocol.RanNo, "%q is an ordinary operation, and does not speak %.40q", op.Name, expected)
	}
	return nil
}

// Register begins to serve op, whose Timeout it caps at the node's limit.
func (rc *Receiver) Register(op *Operation) error {
	if err := protocol.CheckOp(op.Name); err != nil {
		return err
	}
	op.Timeout = min(op.Timeout, rc.rt.Limits.Timeout)
	if op.PoolName == "" {
		op.pool = core.NewPool(op.Name, policy.PoolLimits{}, 0)
	} else {
		op.pool = rc.pools.Named(op.PoolName)
	}
	switch {
	case op.Transactional && (rc.ledger == nil || !rc.ledger.CanTransact()):
		return fmt.Errorf("operation %q is transactional, so Config.Ledger must come from postgres.Open", op.Name)
	case op.Handler == nil || op.Timeout <= 0:
		return fmt.Errorf("operation %q needs a handler and a positive timeout", op.Name)
	case op.pool == nil:
		return fmt.Errorf("operation %q: there is no pool %q in Config.Pools", op.Name, op.PoolName)
	}
	return rc.ops.add(op)
}

// Operations are those that have been registered, sorted by name.
func (rc *Receiver) Operations() []*Operation {
	return slices.SortedFunc(maps.Values(*rc.ops.byName.Load()), func(a, b *Operation) int { return cmp.Compare(a.Name, b.Name) })
}

// operationTable is copied on write, so that readers take no lock.
type operationTable struct {
	mu     sync.Mutex // orders writers
	byName atomic.Pointer[map[string]*Operation]
}

func (t *operationTable) add(op *Operation) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	next := maps.Clone(*t.byName.Load())
	switch {
	case next[op.Name] != nil:
		return fmt.Errorf("operation %q is registered twice", op.Name)
	case len(next) == core.MaxOps:
		return fmt.Errorf("operation %q: a node has at most %d", op.Name, core.MaxOps)
	}
	next[op.Name] = op
	t.byName.Store(&next)
	return nil
}

func (t *operationTable) find(name string) *Operation { return (*t.byName.Load())[name] }
