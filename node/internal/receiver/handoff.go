package receiver

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"math"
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
	Node     string      `json:"node"`
	Caller   string      `json:"caller"`
	ID       protocol.ID `json:"id"`
	Deadline time.Time   `json:"deadline"`
	Hops     uint64      `json:"hops"`
	Path     []uint64    `json:"path,omitempty"`
	Token    uint64      `json:"token"`
	// Elsewhere means that another replica may have taken steps for the request.
	// Only the node that runs it can look them up.
	Elsewhere bool `json:"elsewhere,omitempty"`

	TraceParent string `json:"traceparent"`
	TraceState  string `json:"tracestate,omitempty"`
}

// Handoff is the run's context as text, which Receiver.Inherit reads.
func (r *Run) Handoff() string {
	r.handedOff.Store(true)
	a := r.Ancestry()
	h := handoff{
		Node: r.rc.rt.ID, Caller: a.Key.Caller, ID: a.Key.ID, Deadline: a.Deadline.UTC(),
		Hops: a.Hops, Path: a.Path, Token: a.Token, Elsewhere: a.Elsewhere || r.again && a.Ledger.Shared(),
	}
	h.TraceParent, h.TraceState = core.TraceHeaders(r.context().lineage.Span)
	text, _ := json.Marshal(h) // Every field can be written.
	return handoffPrefix + base64.RawURLEncoding.EncodeToString(text)
}

func parseHandoff(text string) (h handoff, err error) {
	encoded, ok := strings.CutPrefix(strings.TrimSpace(text), handoffPrefix)
	data, err := base64.RawURLEncoding.DecodeString(encoded)
	if !ok || err != nil || json.Unmarshal(data, &h) != nil || h.ID.IsZero() || h.Hops == 0 {
		return h, errors.New("the context value is not one that a node made; pass it on unchanged")
	}
	return h, nil
}

// HopsLeft is how many receivers a call made with a handoff may reach, or math.MaxInt
// if text is not a handoff.
func HopsLeft(text string) int {
	if text != "" {
		if h, err := parseHandoff(text); err == nil {
			return int(min(h.Hops, math.MaxInt)) - 1
		}
	}
	return math.MaxInt
}

// Inherit returns a context whose calls are children of the run that made the handoff.
// If that run was this node's and is over, the context has ended.
func (rc *Receiver) Inherit(text string) (context.Context, context.CancelFunc, error) {
	h, err := parseHandoff(text)
	if err != nil {
		return nil, nil, err
	}
	ours, key := h.Node == rc.rt.ID && rc.ledger != nil, dedup.Key{Caller: h.Caller, ID: h.ID}
	if r := rc.runs.find(key); ours && r != nil && r.isRunningAs(h.Token) {
		return handlerContext{r}, func() {}, nil
	}
	parent := remoteParent{core.Ancestry{
		Key: key, Deadline: h.Deadline, Hops: min(h.Hops, uint64(rc.rt.Limits.Hops)), Path: h.Path, Token: h.Token,
		Steps: new(core.Steps), Elsewhere: h.Elsewhere,
	}}
	ctx := context.WithValue(context.Background(), core.ParentKey{}, &parent)
	ctx = trace.ContextWithSpanContext(ctx, core.SpanFrom(h.TraceParent, h.TraceState))
	if ours {
		var end context.CancelCauseFunc
		ctx, end = context.WithCancelCause(ctx)
		end(core.ErrReturned)
	}
	ctx, release := context.WithDeadline(ctx, h.Deadline)
	return ctx, release, nil
}

// isRunningAs tells the start of the handler that made a handoff from a later one.
func (r *Run) isRunningAs(token uint64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stage == started && r.token != 0 && r.token == token
}

// remoteParent is the core.Parent of calls whose run is not in this process. Nothing
// that they meet can be passed back to that run.
type remoteParent struct{ ancestry core.Ancestry }

func (p *remoteParent) Ancestry() core.Ancestry  { return p.ancestry }
func (*remoteParent) NoteFailure(core.Error)     {}
func (*remoteParent) MarkDegraded(core.Degraded) {}
