package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// Pool is a bulkhead. Work beyond its size is refused as busy. Operations join
// one with InPool, callers by being named here, and outbound calls with Through.
type Pool struct {
	// Concurrency is how much work runs at once. The default is 16,384.
	Concurrency int
	// Queue is how much may wait. The default is 1,024; negative is none.
	Queue int
	// QueueTimeout is how long it may wait. By default its deadline decides.
	QueueTimeout time.Duration
	// Timeout caps the deadline of its work, the wait included.
	Timeout time.Duration
	// Callers make the pool a role's or a tier's: requests from these peers and
	// groups run here, and not in their operation's pool. Ops, if there are any,
	// narrows that to those operations.
	Callers, Ops []string
}

// pool is a Pool at work.
type pool struct {
	*policy.Pool
	name    string
	timeout time.Duration
}

func (p Pool) build(name string) *pool {
	limits := policy.PoolLimits{
		Concurrency:  cmp.Or(p.Concurrency, 16384),
		Queue:        max(cmp.Or(p.Queue, 1024), 0),
		QueueTimeout: p.QueueTimeout,
	}
	return &pool{policy.NewPool(limits), name, cmp.Or(p.Timeout, protocol.MaxTimeout)}
}

// refusal words why the pool gave no slot.
func (p *pool) refusal(err error) *protocol.Fault {
	if errors.Is(err, policy.ErrDeadlock) {
		return protocol.Faultf(ErrDeadlock, RanNo, "pool %q: %v", p.name, err)
	}
	f := protocol.Faultf(ErrBusy, RanNo, "pool %q: %v", p.name, err)
	f.RetryAfter = protocol.ToMillis(p.RetryAfter())
	return f
}

// pools are those of Config.Pools. They never change.
type pools struct {
	byName map[string]*pool
	byRole map[role]*pool
}

// role is a caller, for one operation or, if op is empty, for all.
type role struct {
	caller transport.PeerID
	op     string
}

func (n *Node) initPools() error {
	n.pools = pools{make(map[string]*pool), make(map[role]*pool)}
	for _, name := range slices.Sorted(maps.Keys(n.cfg.Pools)) {
		if err := n.addPool(name, n.cfg.Pools[name]); err != nil {
			return fmt.Errorf("pool %q: %w", name, err)
		}
	}
	return nil
}

func (n *Node) addPool(name string, cfg Pool) error {
	ops := cfg.Ops
	switch {
	case cfg.Concurrency < 0 || cfg.QueueTimeout < 0 || cfg.Timeout < 0:
		return errors.New("its concurrency and timeouts cannot be negative")
	case len(ops) > 0 && len(cfg.Callers) == 0:
		return errors.New("it has Ops and no Callers; an operation joins a pool with InPool")
	case len(ops) == 0:
		ops = []string{""}
	}
	p := cfg.build(name)
	n.pools.byName[name] = p
	callers, err := n.expand(cfg.Callers)
	for _, caller := range callers {
		for _, op := range ops {
			if other := n.pools.byRole[role{caller.Peer, op}]; other != nil && other != p {
				return fmt.Errorf("its caller %s is in pool %q too", caller.id, other.name)
			}
			n.pools.byRole[role{caller.Peer, op}] = p
		}
	}
	return err
}

// choose finds a request's pool: the most particular that there is.
func (p *pools) choose(caller transport.PeerID, op *operation) *pool {
	if len(p.byRole) == 0 || reserved(op.Name) {
		return op.pool
	}
	return cmp.Or(p.byRole[role{caller, op.Name}], p.byRole[role{caller, ""}], op.pool)
}

// occupy waits for a slot in the call's outbound pool, and returns what frees it.
func (c *call) occupy(ctx context.Context, p *pool) (release func(), _ *protocol.Fault) {
	if !p.TryAcquire() {
		// Those on whose behalf this node is calling take turns.
		var client string
		if parent := runOf(ctx); parent != nil {
			client = parent.key.Caller
		}
		place, err := p.Enqueue(client, c.node.runs.ancestors(c.request.Path, p), c.deadline)
		if err == nil {
			ctx, cancel := context.WithDeadline(ctx, c.deadline)
			defer cancel()
			if err = place.Wait(ctx); err != nil && ctx.Err() != nil {
				f := contextFault(ctx)
				return nil, protocol.Faultf(f.Code, RanNo, "%s while the call waited in this node's pool %q", f.Message, p.name)
			}
		}
		if err != nil {
			f := p.refusal(err)
			f.Message = "this node's " + f.Message
			return nil, f
		}
	}
	began, token := time.Now(), c.node.runs.hold(p)
	c.request.Path = append(c.request.Path, token)
	return func() {
		c.node.runs.letGo(token)
		p.Release(time.Since(began))
	}, nil
}
