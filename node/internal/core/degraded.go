package core

import (
	"cmp"
	"fmt"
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
	Cause protocol.Code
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

// DegradedOf reads the mark in a result's metadata (spec §6, Degraded replies).
func DegradedOf(meta map[string]string) Degraded {
	kind, marked := meta[protocol.MetaDegraded]
	if !marked {
		return Degraded{}
	}
	d := Degraded{Kind: cmp.Or(DegradedKind(protocol.Clip(kind)), DegradedPartial), Missing: meta[protocol.MetaDegradedMissing]}
	if cause := protocol.Code(meta[protocol.MetaDegradedCause]); slices.Contains(protocol.Codes(), cause) {
		d.Cause = cause
	}
	if ms, err := strconv.ParseUint(meta[protocol.MetaDegradedAge], 10, 40); err == nil {
		d.Age = time.Duration(ms) * time.Millisecond
	}
	return d
}

// Combine is the mark of a reply that is made of two: the first kind and cause, the
// greater age, and all that is missing.
func Combine(d, other Degraded) Degraded {
	d.Kind, d.Cause, d.Age = cmp.Or(d.Kind, other.Kind), cmp.Or(d.Cause, other.Cause), max(d.Age, other.Age)
	if d.Missing != "" && other.Missing != "" && d.Missing != other.Missing {
		d.Missing += "; " + other.Missing
	}
	d.Missing = protocol.Clip(cmp.Or(d.Missing, other.Missing))
	return d
}
