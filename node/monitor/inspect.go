package monitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/protocol"
)

const (
	inspectVersion = 1
	// hopTimeout is how long a node has to answer, for each link on the way to it,
	// beside the time that round trips take.
	hopTimeout = 2 * time.Second
	// maxInspections is how many a node answers at once.
	maxInspections = 16
	// maxVia is how many nodes may pass one query on.
	maxVia = protocol.DefaultMaxHops - 1
	// maxItems bounds every list in a report.
	maxItems = 1024
)

// inspectRequest is the body of node.OpInspect, in CBOR.
type inspectRequest struct {
	Version int
	// ID asks for a trace's spans. Zero asks for the node's traffic.
	ID node.ID
	// Via, if there is any, are the peers through which to pass the query.
	// The last is the one to answer. A node never fans out by itself, so
	// whoever began has the only say in how many are asked.
	Via []string
}

// report is one node's answer.
type report struct {
	Version int
	// Spans are those of the trace, or else the most recent.
	Spans         []span
	Served, Calls []Traffic
	Pools         []Load
	Breakers      []Breaker
	Draining      bool
	// Peers are those that the report is about.
	Peers []neighbour
}

type neighbour struct {
	ID, Name, Address string
	// Serves is false for a caller that, as far as is known, answers no queries.
	Serves bool
}

// target is how a call names the peer.
func (p neighbour) target() string { return cmp.Or(p.Address, p.Name, p.ID) }

// Load is a pool at one moment.
type Load struct {
	Name        string `json:"name"`
	Concurrency int    `json:"concurrency"`
	Queue       int    `json:"queue"`
	Running     int    `json:"running"`
	Queued      int    `json:"queued"`
	Overdue     int    `json:"overdue"`
}

// decode reads what a peer sent, within bounds, and refuses what JSON could not carry on.
func decode(data []byte, into any, version *int) error {
	mode, err := cbor.DecOptions{MaxArrayElements: maxItems, NaN: cbor.NaNDecodeForbidden, Inf: cbor.InfDecodeForbidden}.DecMode()
	if err == nil {
		err = mode.Unmarshal(data, into)
	}
	if err == nil && *version != inspectVersion {
		err = fmt.Errorf("the inspection has version %d, and this node knows %d", *version, inspectVersion)
	}
	return err
}

// inspect serves node.OpInspect.
func (m *Monitor) inspect(ctx context.Context, req *node.Request) ([]byte, error) {
	var q inspectRequest
	if err := decode(req.Body, &q, &q.Version); err != nil {
		return nil, node.BadRequest(err)
	}
	select {
	case m.inspections <- struct{}{}:
		defer func() { <-m.inspections }()
	default:
		return nil, node.TryLater(100 * time.Millisecond)
	}
	if len(q.Via) == 0 {
		return cbor.Marshal(m.report(q.ID))
	}
	// Only to a peer that this node already deals with, and never to an address of the asker's choice.
	status := m.node.Status()
	next, known := m.neighbours(&status)[q.Via[0]]
	if !known || len(q.Via) > maxVia {
		return nil, node.BadRequest(errors.New("this node passes a query on only to its own peers"))
	}
	return m.send(ctx, next.target(), q.ID, q.Via[1:])
}

// send asks peer, which passes the query on through via.
func (m *Monitor) send(ctx context.Context, peer string, id node.ID, via []string) ([]byte, error) {
	body, err := cbor.Marshal(inspectRequest{inspectVersion, id, via})
	if err != nil {
		return nil, err
	}
	var slowest time.Duration
	for _, l := range m.node.Status().Links {
		slowest = max(slowest, l.RTT)
	}
	timeout := (hopTimeout + 3*slowest) * time.Duration(1+len(via))
	// A denial says nothing about the peer's health.
	return m.node.Call(ctx, peer, node.OpInspect, body, node.WithBreaker(node.Breaker{Off: true}), node.Timeout(timeout))
}

func (m *Monitor) report(id node.ID) *report {
	status := m.node.Status()
	r := &report{Version: inspectVersion, Draining: status.Draining}
	peers := m.neighbours(&status)
	if id.IsZero() {
		r.describe(&status)
		r.Served, r.Calls = m.served.traffic(time.Now()), m.calls.traffic(time.Now())
		r.Spans = m.history.recent()
	} else {
		r.Spans = m.spansOf(id)
		if len(r.Spans) > 0 {
			peers = peersOf(r.Spans, peers)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(peers)) {
		r.Peers = append(r.Peers, peers[id])
	}
	r.Peers = head(r.Peers, maxItems)
	return r
}

func (r *report) describe(status *node.Status) {
	for _, p := range head(poolsOf(status), maxItems) {
		r.Pools = append(r.Pools, Load{p.Name, p.Concurrency, p.Queue, p.Running, p.Queued, len(p.Overdue)})
	}
	r.Breakers = head(breakersOf(status), maxItems)
}

// neighbours are the peers that this node has names for, has called or has served.
func (m *Monitor) neighbours(status *node.Status) map[string]neighbour {
	peers := map[string]neighbour{}
	for key := range m.served.load() {
		peers[key.peer] = neighbour{ID: key.peer}
	}
	for _, l := range status.Links {
		if _, served := peers[l.Peer]; served && l.Serves {
			peers[l.Peer] = neighbour{ID: l.Peer, Serves: true}
		}
	}
	for id, name := range status.Names {
		peers[id] = neighbour{ID: id, Name: name, Serves: peers[id].Serves}
	}
	called := func(id, address string) {
		peers[id] = neighbour{id, status.Names[id], cmp.Or(address, peers[id].Address), true}
	}
	for _, s := range m.callLog.read() {
		if time.Since(time.Unix(0, s.Start)) < callLogRecency {
			called(s.Peer, s.Address)
		}
	}
	for _, g := range m.calls.load() {
		called(g.peer, g.address)
	}
	delete(peers, otherLabel)
	delete(peers, "")
	return peers
}

// peersOf narrows known to the other ends of spans.
func peersOf(spans []span, known map[string]neighbour) map[string]neighbour {
	peers := map[string]neighbour{}
	for _, s := range spans {
		p := cmp.Or(peers[s.Peer], known[s.Peer], neighbour{ID: s.Peer})
		if s.Kind == node.EventCalled {
			p.Address, p.Serves = s.Address, true
		}
		peers[s.Peer] = p
	}
	delete(peers, "")
	return peers
}

func head[T any](list []T, n int) []T { return list[:min(len(list), n)] }
