package node

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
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
	s := Status{ID: n.ID(), Addrs: n.Addrs(), Draining: n.rt.Draining(), Names: n.peers.Names()}
	n.inboundStatus(&s)
	n.outboundStatus(&s)
	for _, l := range n.links.Open() {
		s.Links = append(s.Links, LinkStatus{l.Peer().String(), l.Addr(), l.RTT(), l.Relayed(), l.Draining(), !l.Hello().Ledger.IsZero()})
	}
	slices.SortFunc(s.Links, func(a, b LinkStatus) int { return cmp.Or(cmp.Compare(a.Peer, b.Peer), cmp.Compare(a.Addr, b.Addr)) })
	if n.ledger != nil {
		s.Ledger = n.ledger.Stats()
	}
	return s
}

func (n *Node) inboundStatus(s *Status) {
	pools := n.pools.All()
	for _, op := range n.receiver.Operations() {
		s.Ops = append(s.Ops, OpStatus{Op{op.Name, op.Timeout, op.Idempotent}, op.Pool().Name})
		if !slices.Contains(pools, op.Pool()) {
			pools = append(pools, op.Pool())
		}
	}
	overdue := n.receiver.Overdue()
	for _, p := range pools {
		status := PoolStatus{Name: p.Name, Concurrency: p.Limits().Concurrency, Queue: p.Limits().Queue}
		status.Running, status.Queued = p.Load()
		for _, h := range overdue[p] {
			status.Overdue = append(status.Overdue, OverdueHandler(h))
		}
		s.Pools = append(s.Pools, status)
	}
	slices.SortStableFunc(s.Pools, func(a, b PoolStatus) int { return cmp.Compare(a.Name, b.Name) })
}

func (n *Node) outboundStatus(s *Status) {
	s.Outbox = OutboxStatus(n.outbox.Stats())
	for _, b := range n.caller.Breakers() {
		s.Breakers = append(s.Breakers, BreakerStatus(b))
	}
	for _, name := range slices.Sorted(maps.Keys(n.cfg.Groups)) {
		g := GroupStatus{Name: name}
		for _, m := range n.caller.Members(name) {
			g.Members = append(g.Members, MemberStatus(m))
		}
		s.Groups = append(s.Groups, g)
	}
}
