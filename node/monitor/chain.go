package monitor

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/internal/millis"
)

// maxRecent bounds Chain.Recent.
const maxRecent = 100

// Chain is the nodes around one node, and the calls between them. Its text may
// be any peer's.
type Chain struct {
	// Nodes begin with the one that asked.
	Nodes []Node `json:"nodes"`
	Edges []Edge `json:"edges"`
	// Recent are requests to trace, the newest first.
	Recent []Request `json:"recent"`
	// Cut means that the chain is larger than what is gathered.
	Cut bool `json:"cut"`
}

// Node is one member of a Chain.
type Node struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Seen means that the node gave a report. If it was asked in vain, Gap says why.
	Seen     bool   `json:"seen"`
	Gap      string `json:"gap,omitempty"`
	Draining bool   `json:"draining"`
	Pools    []Load `json:"pools"`
}

// Edge is the last minute's calls of one operation between two nodes, as the
// caller measured them or, failing that, the receiver.
type Edge struct {
	From string `json:"from"`
	To   string `json:"to"`
	Op   string `json:"op"`
	Minute
	// Breaker is open or half-open if one of the caller's is.
	Breaker string `json:"breaker,omitempty"`
	// Blamed marks the one edge on which the most failures began.
	Blamed bool `json:"blamed"`
}

// Request is the outermost that is known of a trace.
type Request struct {
	Trace node.ID   `json:"trace"`
	To    string    `json:"to"`
	Op    string    `json:"op"`
	End   time.Time `json:"end"`
	Took  Millis    `json:"took_ms"`
	Code  node.Code `json:"code,omitempty"`
	// Degraded means that a fallback gave the reply, here or downstream.
	Degraded bool `json:"degraded"`
}

// Chain gathers the traffic of this node and of those around it, and around
// peers, as far as they let it, or a node on the way, inspect them.
func (m *Monitor) Chain(ctx context.Context, peers ...string) (Chain, error) {
	s, err := m.survey(ctx, node.ID{}, peers)
	if err != nil {
		return Chain{}, err
	}
	edges := s.edges()
	c := Chain{Edges: head(edges, maxItems), Recent: s.recent(), Cut: s.cut || len(edges) > maxItems}
	blame(c.Edges)
	names, listed := s.names(), map[string]bool{}
	list := func(id string) {
		if !listed[id] {
			listed[id], c.Nodes = true, append(c.Nodes, s.describe(id, names))
		}
	}
	for _, v := range s.visits {
		list(v.peer)
	}
	for _, e := range c.Edges {
		list(e.From)
		list(e.To)
	}
	return c, nil
}

func (s *survey) describe(id string, names Names) Node {
	n := Node{ID: id, Name: names.Of(id), Pools: []Load{}}
	switch v := s.byPeer[id]; {
	case v == nil:
	case v.report == nil:
		n.Gap = Gap{id, v.refusal}.why()
	default:
		n.Seen, n.Draining, n.Pools = true, v.report.Draining, append(n.Pools, v.report.Pools...)
	}
	return n
}

func (s *survey) edges() []Edge {
	byKey := map[[3]string]Edge{}
	add := func(e Edge) {
		if key := [3]string{e.From, e.To, e.Op}; byKey[key].Requests == 0 {
			byKey[key] = e
		}
	}
	seen := s.answered()
	for _, v := range seen {
		open := map[edgeKey]string{}
		for _, b := range v.report.Breakers {
			open[edgeKey{b.Peer, b.Op}] = b.State
		}
		for _, t := range v.report.Calls {
			add(Edge{From: v.peer, To: t.Peer, Op: t.Op, Minute: t.Minute, Breaker: cmp.Or(open[edgeKey{t.Peer, ""}], open[edgeKey{t.Peer, t.Op}])})
		}
	}
	for _, v := range seen {
		for _, t := range v.report.Served {
			if _, listed := byKey[[3]string{t.Peer, v.peer, t.Op}]; t.Op != otherLabel && (!listed || t.Minute.Requests > 0) {
				add(Edge{From: t.Peer, To: v.peer, Op: t.Op, Minute: t.Minute})
			}
		}
	}
	edges := slices.AppendSeq([]Edge{}, maps.Values(byKey))
	slices.SortFunc(edges, func(a, b Edge) int {
		return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To), cmp.Compare(a.Op, b.Op))
	})
	return edges
}

// blame passes over an edge whose time ran out while the next one was failing.
func blame(edges []Edge) {
	var worst *Edge
	for i := range edges {
		e := &edges[i]
		waited := e.Code == node.ErrDeadline && slices.ContainsFunc(edges, func(next Edge) bool {
			return next.From == e.To && next.To != e.From && next.From != next.To && next.Began > 0
		})
		if e.Began > 0 && !waited && (worst == nil || e.Began > worst.Began) {
			worst = e
		}
	}
	if worst != nil {
		worst.Blamed = true
	}
}

// recent leaves out the requests that their caller has reported, or has made for another.
func (s *survey) recent() []Request {
	reported := map[[3]string]bool{}
	for _, v := range s.answered() {
		for _, t := range v.report.Calls {
			reported[[3]string{v.peer, t.Peer, t.Op}] = true
		}
	}
	byTrace := map[node.ID]Request{}
	for _, v := range s.answered() {
		for _, span := range v.report.Spans {
			to := span.Peer
			if span.Kind == node.EventServed {
				if to = v.peer; reported[[3]string{span.Peer, to, span.Op}] {
					continue
				}
			}
			if took := millis.Of(span.Took); took >= byTrace[span.Trace].Took {
				byTrace[span.Trace] = Request{span.Trace, to, span.Op, time.Unix(0, span.end()).UTC(), took, span.Code, span.Fallback != ""}
			}
		}
	}
	recent := slices.AppendSeq([]Request{}, maps.Values(byTrace))
	slices.SortFunc(recent, func(a, b Request) int { return b.End.Compare(a.End) })
	return head(recent, maxRecent)
}
