package monitor

import (
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/internal/millis"
	"github.com/wilco-p2p/wilco/node/internal/policy"
)

// Status is node.Status with what was measured, in a form for JSON. Peers are
// given by ID.
type Status struct {
	ID       string   `json:"id"`
	Addrs    []string `json:"addrs"`
	Draining bool     `json:"draining"`
	// Names are the saved names of peers, by ID.
	Names Names `json:"names"`

	Ops    []Op      `json:"ops"`
	Served []Traffic `json:"served"`
	Calls  []Traffic `json:"calls"`
	Pools  []Pool    `json:"pools"`
	// Breakers are those that are not closed.
	Breakers []Breaker `json:"breakers"`
	Links    []Link    `json:"links"`
	Ledger   Ledger    `json:"ledger"`
	Outbox   Outbox    `json:"outbox"`
}

// Op is an operation that the node serves, to all its callers together.
type Op struct {
	Name       string `json:"name"`
	Timeout    Millis `json:"timeout_ms"`
	Idempotent bool   `json:"idempotent"`
	Pool       string `json:"pool"`
	Totals
}

// Pool is a bulkhead's size and load.
type Pool struct {
	Name        string    `json:"name"`
	Concurrency int       `json:"concurrency"`
	Queue       int       `json:"queue"`
	Running     int       `json:"running"`
	Queued      int       `json:"queued"`
	Overdue     []Overdue `json:"overdue"`
}

// Overdue is a handler that was told to stop, and still holds its slot.
type Overdue struct {
	Op     string  `json:"op"`
	Caller string  `json:"caller"`
	ID     node.ID `json:"id"`
	Age    Millis  `json:"age_ms"`
}

// Breaker is that of a whole peer if Op is empty.
type Breaker struct {
	Peer  string `json:"peer"`
	Op    string `json:"op"`
	State string `json:"state"`
	Wait  Millis `json:"wait_ms"`
}

// Link is an open connection.
type Link struct {
	Peer     string `json:"peer"`
	Addr     string `json:"addr"`
	RTT      Millis `json:"rtt_ms"`
	Relayed  bool   `json:"relayed"`
	Draining bool   `json:"draining"`
	Serves   bool   `json:"serves"`
}

// Ledger is how much the node remembers of the requests that it has served.
type Ledger struct {
	Records     int   `json:"records"`
	Bytes       int64 `json:"bytes"`
	Interrupted int   `json:"interrupted"`
}

// Outbox is how much the node keeps of what was given to Send.
type Outbox struct {
	// Sends are on their way, or have failed and are still kept.
	Sends int   `json:"sends"`
	Bytes int64 `json:"bytes"`
}

// Status takes a snapshot, and waits for no peer.
func (m *Monitor) Status() Status {
	now, of := time.Now(), m.node.Status()
	s := Status{
		ID: of.ID, Addrs: append([]string{}, of.Addrs...), Draining: of.Draining, Names: of.Names,
		Ops: m.ops(of.Ops), Served: m.served.traffic(now), Calls: m.calls.traffic(now),
		Pools: poolsOf(&of), Breakers: breakersOf(&of), Links: []Link{}, Ledger: Ledger(of.Ledger), Outbox: Outbox(of.Outbox),
	}
	for _, l := range of.Links {
		s.Links = append(s.Links, Link{l.Peer, l.Addr, millis.Of(l.RTT), l.Relayed, l.Draining, l.Serves})
	}
	return s
}

func (m *Monitor) ops(served []node.OpStatus) []Op {
	snapshots := map[string][]*snapshot{}
	for _, g := range m.served.load() {
		snapshots[g.op] = append(snapshots[g.op], g.snapshot())
	}
	ops := []Op{}
	for _, op := range served {
		if op.Name != node.OpInspect {
			ops = append(ops, Op{op.Name, millis.Of(op.Timeout), op.Idempotent, op.Pool, totalsOf(snapshots[op.Name]...)})
		}
	}
	return ops
}

func poolsOf(s *node.Status) []Pool {
	pools := []Pool{}
	for _, p := range s.Pools {
		pool := Pool{p.Name, p.Concurrency, p.Queue, p.Running, p.Queued, []Overdue{}}
		for _, h := range p.Overdue {
			pool.Overdue = append(pool.Overdue, Overdue{h.Op, h.Caller, h.ID, millis.Of(h.Age)})
		}
		if p.Name != node.OpInspect {
			pools = append(pools, pool)
		}
	}
	return pools
}

func breakersOf(s *node.Status) []Breaker {
	breakers := []Breaker{}
	for _, b := range s.Breakers {
		if b.State != string(policy.Closed) {
			breakers = append(breakers, Breaker{b.Peer, b.Op, b.State, millis.Of(b.Wait)})
		}
	}
	return breakers
}

// Names are the names of peers, by ID.
type Names map[string]string

// Of is the peer's name or else the end of its ID, where IDs differ.
func (names Names) Of(id string) string {
	const shown = 8
	switch {
	case names[id] != "":
		return names[id]
	case len(id) > shown:
		return "…" + id[len(id)-shown:]
	}
	return id
}
