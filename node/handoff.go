package node

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

const handoffPrefix = "wilco1."

// handoff is what another process needs to make calls for a running request.
type handoff struct {
	Node     string    `json:"node"`
	Caller   string    `json:"caller"`
	ID       ID        `json:"id"`
	Deadline time.Time `json:"deadline"`
	Hops     uint64    `json:"hops"`
	Path     []uint64  `json:"path,omitempty"`
	Token    uint64    `json:"token"`
	// Elsewhere means that another replica may have taken steps for the request.
	// Only the node that runs it can look them up.
	Elsewhere bool `json:"elsewhere,omitempty"`

	TraceParent string `json:"traceparent"`
	TraceState  string `json:"tracestate,omitempty"`
}

// Handoff is the request's context as text that fits a header or an environment
// variable, for a process that does the handler's work. Node.Inherit reads it.
func (r *Request) Handoff() string {
	run := r.run
	run.handedOff.Store(true)
	h := handoff{
		Node: run.node.ID(), Caller: r.Caller, ID: r.ID, Deadline: run.deadline.UTC(),
		Hops: uint64(r.Hops), Path: run.request.Path, Token: run.node.runs.tokenOf(run),
		Elsewhere: run.request.Elsewhere || r.Again && run.node.ledger.Shared(),
	}
	h.TraceParent, h.TraceState = core.TraceHeaders(run.context().lineage.Span)
	text, _ := json.Marshal(h) // every field can be written
	return handoffPrefix + base64.RawURLEncoding.EncodeToString(text)
}

// Inherit returns a context whose calls are children of the request that made
// handoff. On the node that runs the request, it is the handler's own. Elsewhere
// it has the deadline, trace, hops and steps, but learns of no cancel, and its
// steps are unknown once the request has run on another replica.
func (n *Node) Inherit(handoff string) (context.Context, context.CancelFunc, error) {
	h, err := parseHandoff(handoff)
	if err != nil {
		return nil, nil, err
	}
	ours, key := h.Node == n.ID() && n.ledger != nil, dedup.Key{Caller: h.Caller, ID: h.ID}
	if r := n.runs.find(key); ours && r != nil && r.running() && n.runs.tokenOf(r) == h.Token {
		return handlerContext{r}, func() {}, nil
	}
	parent := &run{
		question: &question{request: &protocol.Request{ID: h.ID, Hops: h.Hops, Path: h.Path, Elsewhere: h.Elsewhere}},
		node:     n, key: key, deadline: h.Deadline, token: h.Token,
	}
	ctx := trace.ContextWithSpanContext(context.WithValue(context.Background(), core.ParentKey{}, parent), core.SpanFrom(h.TraceParent, h.TraceState))
	if ours {
		ended, end := context.WithCancelCause(ctx)
		end(core.ErrReturned)
		ctx = ended
	}
	ctx, release := context.WithDeadline(ctx, h.Deadline)
	return ctx, release, nil
}

func parseHandoff(text string) (h handoff, err error) {
	encoded, ok := strings.CutPrefix(strings.TrimSpace(text), handoffPrefix)
	data, err := base64.RawURLEncoding.DecodeString(encoded)
	if !ok || err != nil || json.Unmarshal(data, &h) != nil || h.ID.IsZero() || h.Hops == 0 {
		return h, errors.New("the context value is not one that a node made; pass it on unchanged")
	}
	return h, nil
}
