package node

import "time"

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
