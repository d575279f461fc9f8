package node

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/policy"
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

func (n *Node) openPools() (*core.Pools, error) {
	pools := core.NewPools()
	for _, name := range slices.Sorted(maps.Keys(n.cfg.Pools)) {
		if err := n.addPool(pools, name, n.cfg.Pools[name]); err != nil {
			return nil, fmt.Errorf("pool %q: %w", name, err)
		}
	}
	return pools, nil
}

func (n *Node) addPool(pools *core.Pools, name string, cfg Pool) error {
	callers, err := n.peers.Expand(cfg.Callers)
	if err != nil {
		return err
	}
	limits := policy.PoolLimits{Concurrency: cfg.Concurrency, Queue: cfg.Queue, QueueTimeout: cfg.QueueTimeout}
	return pools.Add(core.NewPool(name, limits, cfg.Timeout), callers, cfg.Ops)
}
