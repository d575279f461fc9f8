package monitor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/wilco-p2p/wilco/node"
)

// Trace is one request's way through a chain. Its text may be any peer's.
type Trace struct {
	ID    node.ID   `json:"id"`
	Start time.Time `json:"start"`
	Took  Millis    `json:"took_ms"`
	// Hops are in order of time, each before the calls that its handler made.
	Hops  []Hop `json:"hops"`
	Names Names `json:"names"`
	// Gaps are the nodes that did not show their part.
	Gaps []Gap `json:"gaps"`
	// Cut means that the trace is larger than what is gathered.
	Cut bool `json:"cut"`
}

// Hop is one call, as its two ends saw it.
type Hop struct {
	Request node.ID `json:"request"`
	From    string  `json:"from"`
	To      string  `json:"to"`
	Op      string  `json:"op"`
	Depth   int     `json:"depth"`

	// Start and Arrived, when the request reached To, count from the trace's
	// start. Of Took, what was neither Queued nor Worked went on the wire,
	// which includes dialling and retries.
	Start   Millis `json:"start_ms"`
	Arrived Millis `json:"arrived_ms"`
	Took    Millis `json:"took_ms"`
	Queued  Millis `json:"queued_ms"`
	Worked  Millis `json:"worked_ms"`

	Attempts int  `json:"attempts"`
	Replayed bool `json:"replayed"`

	// Code is empty for a success.
	Code    node.Code `json:"code,omitempty"`
	Ran     node.Ran  `json:"ran,omitempty"`
	Message string    `json:"message,omitempty"`
	// Began means that the failure is this hop's own, and was not passed on to it.
	Began bool `json:"began"`
	// Fallback is the kind of degraded reply that stood in for the failure.
	Fallback string `json:"fallback,omitempty"`
}

// Gap is a node that gave no report: ErrDenied if it does not grant
// node.OpInspect, ErrUnknownOp if it has no Monitor, and so on.
type Gap struct {
	Peer string    `json:"peer"`
	Code node.Code `json:"code"`
}

// why says it in words.
func (g Gap) why() string {
	switch g.Code {
	case node.ErrDenied:
		return "has not granted inspect"
	case node.ErrUnknownOp:
		return "runs no monitor"
	case node.ErrUnreachable:
		return "did not answer"
	}
	return "answered " + string(g.Code)
}

// Trace gathers the trace that id names, or that the request id belongs to, from
// this node and from those that let it, or a node on the way, inspect them. It
// also asks peers, for a request in which this node had no part. A request shows
// once it has ended. If no node remembers it, the error is node.ErrNotFound.
func (m *Monitor) Trace(ctx context.Context, id node.ID, peers ...string) (Trace, error) {
	if id.IsZero() {
		return Trace{}, &node.Error{Code: node.ErrBadRequest, Ran: node.RanNo, Message: "an ID of zeros names no request"}
	}
	// Only its two ends know a request's ID, and every node knows the trace's.
	if own := m.spansOf(id); len(own) > 0 {
		id = own[0].Trace
	}
	s, err := m.survey(ctx, id, peers)
	if err == nil && !s.trace().IsZero() && s.trace() != id {
		s, err = m.survey(ctx, s.trace(), peers)
	}
	if err != nil {
		return Trace{}, err
	}
	t := Trace{ID: s.trace(), Names: s.names(), Gaps: []Gap{}, Cut: s.cut}
	var sides []*side
	for _, v := range s.visits {
		if v.report == nil {
			t.Gaps = append(t.Gaps, Gap{v.peer, v.refusal})
			continue
		}
		t.Cut = t.Cut || len(v.report.Spans) == maxSpans
		for _, span := range v.report.Spans {
			if span.Trace == t.ID {
				sides = append(sides, &side{span, v.peer})
			}
		}
	}
	t.Cut = t.Cut || len(sides) > maxSides
	if t.lay(join(head(sides, maxSides))); len(t.Hops) == 0 {
		return Trace{}, t.notFound(id)
	}
	t.Gaps = slices.DeleteFunc(t.Gaps, func(g Gap) bool {
		return !slices.ContainsFunc(t.Hops, func(h Hop) bool { return h.From == g.Peer || h.To == g.Peer })
	})
	return t, nil
}

func (t *Trace) notFound(id node.ID) error {
	reasons := []string{fmt.Sprintf("no node that answered remembers %v: it is too old, is still running, or was made elsewhere", id)}
	for _, g := range head(t.Gaps, 8) {
		reasons = append(reasons, t.Names.Of(g.Peer)+" "+g.why())
	}
	return &node.Error{Code: node.ErrNotFound, Ran: node.RanUnknown, Message: strings.Join(reasons, "; ")}
}
