package node

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/outbox"
	"github.com/wilco-p2p/wilco/node/internal/policy"
)

// Status is what a node is doing at one moment. Its lists are sorted, and it
// holds no body.
type Status struct {
	ID       string
	Addrs    []string
	Draining bool
	// Names are the saved names of peers, by peer ID.
	Names map[string]string
	Ops   []OpStatus
	Pools []PoolStatus
	// Breakers has one for each peer that was lately called, and each of its operations.
	Breakers []BreakerStatus
	Groups   []GroupStatus
	Links    []LinkStatus
	Ledger   dedup.Stats
	Outbox   OutboxStatus
}

// OutboxStatus is what counts against Limits.Sends and Limits.OutboxBytes.
type OutboxStatus struct {
	Sends int
	Bytes int64
}

// OpStatus is an operation that the node serves, and the pool that it names.
type OpStatus struct {
	Op
	Pool string
}

// PoolStatus is a pool's size and load. An operation's own pool has its name.
type PoolStatus struct {
	Name               string
	Concurrency, Queue int
	Running, Queued    int
	// Overdue are the handlers that were told to stop, and still hold a slot.
	Overdue []OverdueHandler
}

// OverdueHandler is one that has ignored its cancel or its deadline.
type OverdueHandler struct {
	Op, Caller string
	ID         ID
	// Age is the time since its request arrived.
	Age time.Duration
}

// BreakerStatus is the breaker of a peer or, if Op is set, of one of its operations.
type BreakerStatus struct {
	Peer, Op string
	// State is closed, open or half-open, and Wait what is left of the cool-down.
	State string
	Wait  time.Duration
}

// GroupStatus is a group as this node sees it.
type GroupStatus struct {
	Name    string
	Members []MemberStatus
}

// MemberStatus is one member of a group. Calls are this node's, now.
type MemberStatus struct {
	Peer             string
	Linked, Draining bool
	Ledger           ID
	Calls            int
}

// LinkStatus is an open connection.
type LinkStatus struct {
	Peer, Addr        string
	RTT               time.Duration
	Relayed, Draining bool
	// Serves is false for a process that only calls.
	Serves bool
}

// Status takes a snapshot, and waits for no peer.
func (n *Node) Status() Status {
	now := time.Now()
	s := Status{ID: n.ID(), Addrs: n.Addrs(), Draining: n.draining.Load(), Breakers: n.breakerStatus(now)}
	s.Names = n.peers.roster.Load().namesByID()
	pools := slices.Collect(maps.Values(n.pools.byName))
	for _, op := range n.ops.sorted() {
		s.Ops = append(s.Ops, OpStatus{op.Op, op.pool.name})
		if !slices.Contains(pools, op.pool) {
			pools = append(pools, op.pool)
		}
	}
	overdue := n.overdue(now)
	for _, p := range pools {
		running, queued := p.Load()
		s.Pools = append(s.Pools, PoolStatus{p.name, p.Limits().Concurrency, p.Limits().Queue, running, queued, overdue[p]})
	}
	slices.SortStableFunc(s.Pools, func(a, b PoolStatus) int { return cmp.Compare(a.Name, b.Name) })
	for _, name := range slices.Sorted(maps.Keys(n.groups)) {
		s.Groups = append(s.Groups, GroupStatus{name, n.groups[name].status()})
	}
	for _, l := range n.links() {
		s.Links = append(s.Links, LinkStatus{l.Peer().String(), l.Addr(), l.RTT(), l.Relayed(), l.Draining(), !l.Hello().Ledger.IsZero()})
	}
	slices.SortFunc(s.Links, func(a, b LinkStatus) int { return cmp.Or(cmp.Compare(a.Peer, b.Peer), cmp.Compare(a.Addr, b.Addr)) })
	if n.ledger != nil {
		s.Ledger = n.ledger.Stats()
	}
	s.Outbox = OutboxStatus(n.courier.stats())
	return s
}

func (o *courier) stats() (stats outbox.Stats) {
	o.openMu.Lock() // keeps the store from closing
	defer o.openMu.Unlock()
	if o.store != nil && o.life.Err() == nil {
		stats, _ = o.store.Stats() // an outbox that cannot be read says so to those who use it
	}
	return stats
}

// overdue lists the oldest first.
func (n *Node) overdue(now time.Time) map[*pool][]OverdueHandler {
	overdue := make(map[*pool][]OverdueHandler)
	for _, r := range n.runs.all() {
		r.mu.Lock()
		if r.stage == started && !r.returned && r.stopped(now) != nil {
			overdue[r.pool] = append(overdue[r.pool], OverdueHandler{r.op.Name, r.key.Caller, r.id, now.Sub(r.arrived)})
		}
		r.mu.Unlock()
	}
	for _, list := range overdue {
		slices.SortFunc(list, func(a, b OverdueHandler) int { return cmp.Compare(b.Age, a.Age) })
	}
	return overdue
}

func (n *Node) breakerStatus(now time.Time) (all []BreakerStatus) {
	for _, r := range n.peers.remotes.Values() {
		add := func(op string, b *policy.Breaker) {
			state, wait, _ := b.Peek(now)
			all = append(all, BreakerStatus{r.id, op, string(state), wait})
		}
		ops := r.opBreakers()
		if len(ops) > 0 {
			add("", &r.reach)
		}
		for op, b := range ops {
			add(op, b)
		}
	}
	slices.SortFunc(all, func(a, b BreakerStatus) int { return cmp.Or(cmp.Compare(a.Peer, b.Peer), cmp.Compare(a.Op, b.Op)) })
	return all
}

func (g *group) status() (members []MemberStatus) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, m := range g.members {
		members = append(members, MemberStatus{m.id, m.linked(), m.linked() && m.link.Draining(), m.ledger, m.calls})
	}
	return members
}
