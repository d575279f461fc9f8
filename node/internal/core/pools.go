package core

import (
	"cmp"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

const (
	defaultConcurrency = 16384
	defaultQueue       = 1024
)

// Pool is a bulkhead with a name, for inbound work and outbound calls alike.
type Pool struct {
	*policy.Pool
	Name string
	// Timeout caps the deadline of its work.
	Timeout time.Duration
}

// NewPool takes zero for the default, and a negative queue for none.
func NewPool(name string, limits policy.PoolLimits, timeout time.Duration) *Pool {
	limits.Concurrency = cmp.Or(limits.Concurrency, defaultConcurrency)
	limits.Queue = max(cmp.Or(limits.Queue, defaultQueue), 0)
	return &Pool{policy.NewPool(limits), name, cmp.Or(timeout, protocol.MaxTimeout)}
}

// Refusal words why the pool gave no slot.
func (p *Pool) Refusal(err error) *protocol.Fault {
	if errors.Is(err, policy.ErrDeadlock) {
		return protocol.Faultf(protocol.Deadlock, protocol.RanNo, "pool %q: %v", p.Name, err)
	}
	f := protocol.Faultf(protocol.Busy, protocol.RanNo, "pool %q: %v", p.Name, err)
	f.RetryAfter = protocol.ToMillis(p.RetryAfter())
	return f
}

// Pools are a node's configured pools, and who holds slots in any of its pools.
type Pools struct {
	// These do not change once the node has been made.
	byName map[string]*Pool
	byRole map[role]*Pool

	mu sync.Mutex
	// holders are the runs and calls that have a slot, by their token in a path (spec H5).
	holders map[uint64]*Pool
}

// role is a caller, for one operation or, if op is empty, for all.
type role struct {
	caller transport.PeerID
	op     string
}

// NewPools returns a set with no pool in it.
func NewPools() *Pools {
	return &Pools{byName: map[string]*Pool{}, byRole: map[role]*Pool{}, holders: map[uint64]*Pool{}}
}

// Add names p, and makes it the pool of these callers: for ops, or for all operations.
func (s *Pools) Add(p *Pool, callers []transport.PeerID, ops []string) {
	if len(ops) == 0 {
		ops = []string{""}
	}
	s.byName[p.Name] = p
	for _, caller := range callers {
		for _, op := range ops {
			s.byRole[role{caller, op}] = p
		}
	}
}

// Named is the configured pool of that name, or nil.
func (s *Pools) Named(name string) *Pool { return s.byName[name] }

// All are the configured pools, in no order.
func (s *Pools) All() []*Pool { return slices.Collect(maps.Values(s.byName)) }

// Choose finds the most particular pool for a request, which is at least its operation's own.
func (s *Pools) Choose(caller transport.PeerID, op string, own *Pool) *Pool {
	if len(s.byRole) == 0 || Reserved(op) {
		return own
	}
	return cmp.Or(s.byRole[role{caller, op}], s.byRole[role{caller, ""}], own)
}

// Hold returns the token that a run or a call with a slot in p adds to its path, until Release.
func (s *Pools) Hold(p *Pool) (token uint64) {
	token = rand.Uint64() | 1
	s.mu.Lock()
	defer s.mu.Unlock()
	s.holders[token] = p
	return token
}

// Release undoes Hold.
func (s *Pools) Release(token uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.holders, token)
}

// Ancestors counts the runs and calls on path that hold a slot in p.
func (s *Pools) Ancestors(path []uint64, p *Pool) (count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, token := range path {
		if s.holders[token] == p {
			count++
		}
	}
	return count
}
