package node

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/wilco-p2p/wilco/internal/safe"
	"github.com/wilco-p2p/wilco/protocol"
)

// DegradedKind says what stood in for the real reply.
type DegradedKind string

// The kinds of degraded reply.
const (
	DegradedAlternate DegradedKind = "alternate" // another peer's, or a simpler operation's
	DegradedCached    DegradedKind = "cached"    // an earlier reply to the same request
	DegradedPartial   DegradedKind = "partial"   // some of the work
	DegradedStatic    DegradedKind = "static"    // a fixed reply
)

// Degraded marks a reply that is not the real one, or that was made from one
// that was not. Its zero value stands for a real reply.
type Degraded struct {
	Kind DegradedKind
	// Cause is the failure that the fallback covered, if there was one.
	Cause Code
	// Age is that of a cached reply.
	Age time.Duration
	// Missing names what a partial reply lacks. It may be a peer's text.
	Missing string
	// Err is the failure in full, with whether the handler ran: an alternate's, if
	// that may have done the work. It is nil if the reply was degraded further down the chain.
	Err *Error
}

// String describes the mark in a line that is safe for a terminal.
func (d Degraded) String() string {
	if d.Kind == "" {
		return "not degraded"
	}
	text := string(d.Kind) + " reply"
	if d.Kind == DegradedCached || d.Age > 0 {
		text += fmt.Sprintf(", %v old", d.Age.Round(time.Millisecond))
	}
	if d.Missing != "" {
		text += ", without " + d.Missing
	}
	if d.Cause != "" {
		text += ", after " + string(d.Cause)
	}
	return safe.Text(text)
}

// AcceptDegraded lets the call succeed with a degraded reply, and sets *mark to
// say whether it did. A handler that takes one has its own reply marked too.
//
// Without this option no fallback is used, and a reply that the peer marked is
// ErrInvalidReply, so nobody takes a degraded reply for a real one.
func AcceptDegraded(mark *Degraded) CallOption { return func(o *callOptions) { o.degraded = mark } }

// MarkPartial marks the handler's reply as degraded, and names what was not done.
func (r *Request) MarkPartial(missing string) {
	r.run.mark(Degraded{Kind: DegradedPartial, Missing: missing})
}

// DegradedOf reads the mark in a result's metadata (spec §6, Degraded replies).
func DegradedOf(meta map[string]string) Degraded {
	kind, marked := meta[protocol.MetaDegraded]
	if !marked {
		return Degraded{}
	}
	d := Degraded{Kind: cmp.Or(DegradedKind(protocol.Clip(kind)), DegradedPartial), Missing: meta[protocol.MetaDegradedMissing]}
	if cause := Code(meta[protocol.MetaDegradedCause]); slices.Contains(protocol.Codes(), cause) {
		d.Cause = cause
	}
	if ms, err := strconv.ParseUint(meta[protocol.MetaDegradedAge], 10, 40); err == nil {
		d.Age = time.Duration(ms) * time.Millisecond
	}
	return d
}

// and is the mark of a reply that is made of two: the first kind and cause, the
// greater age, and all that is missing.
func (d Degraded) and(other Degraded) Degraded {
	d.Kind, d.Cause, d.Age = cmp.Or(d.Kind, other.Kind), cmp.Or(d.Cause, other.Cause), max(d.Age, other.Age)
	if d.Missing != "" && other.Missing != "" && d.Missing != other.Missing {
		d.Missing += "; " + other.Missing
	}
	d.Missing = protocol.Clip(cmp.Or(d.Missing, other.Missing))
	return d
}

// mark adds d to the run's result. It names no peer: whom this node calls is
// not for every caller to know.
func (r *run) mark(d Degraded) {
	r.mu.Lock()
	defer r.mu.Unlock()
	d = DegradedOf(r.meta).and(d)
	marks := protocol.Meta{
		protocol.MetaDegraded:        string(d.Kind),
		protocol.MetaDegradedCause:   string(d.Cause),
		protocol.MetaDegradedAge:     strconv.FormatInt(d.Age.Milliseconds(), 10),
		protocol.MetaDegradedMissing: d.Missing,
	}
	maps.DeleteFunc(marks, func(_, value string) bool { return value == "" || value == "0" })
	meta := protocol.Meta{}
	maps.Copy(meta, r.meta)
	maps.Copy(meta, marks)
	if r.meta = meta; meta.Check() != nil {
		r.meta = marks // the mark matters more than the handler's own metadata
	}
}

// heedMark passes on the mark that a peer put on its reply.
func (f *finish) heedMark(ctx context.Context) {
	c := f.call
	switch d := DegradedOf(c.result.Meta); {
	case d.Kind == "":
	case c.degraded != nil:
		c.accept(ctx, d)
	default:
		f.err = c.errorOf(protocol.Faultf(ErrInvalidReply, RanYes, "the reply is degraded (%v), and the call does not accept that", d), RanYes)
		f.err.Partial, f.reply = f.reply, nil
	}
}

// accept tells the application, and the parent's caller, of a degraded reply.
func (c *call) accept(ctx context.Context, d Degraded) {
	if *c.degraded = d; c.info != nil {
		c.info.Degraded = d
	}
	if parent := runOf(ctx); parent != nil {
		parent.mark(d)
	}
}
