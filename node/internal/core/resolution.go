package core

import (
	"cmp"
	"slices"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/protocol"
)

// Decision is what a person makes of a request that a crash cut short, or of a failed send.
type Decision string

// The decisions. Package node documents them.
const (
	ResolveDone    Decision = "done"
	ResolveFailed  Decision = "failed"
	ResolveRetry   Decision = "retry"
	ResolveDismiss Decision = "dismiss"
)

// Resolution is a Decision on one request. It converts to node.Resolution.
type Resolution struct {
	ID       protocol.ID
	Decision Decision
	Caller   string
	Reply    []byte
	Message  string
}

// Unsuitable refuses a decision, and says nothing of whether its request ran.
func Unsuitable(format string, args ...any) error {
	return protocol.Faultf(protocol.BadRequest, protocol.RanUnknown, format, args...)
}

// Check refuses a resolution that makes no sense.
func (r *Resolution) Check(maxReply int) error {
	switch {
	case !slices.Contains([]Decision{ResolveDone, ResolveFailed, ResolveRetry, ResolveDismiss}, r.Decision):
		return Unsuitable("the decision is done, failed, retry or dismiss, not %q", r.Decision)
	case len(r.Reply) > 0 && r.Decision != ResolveDone, r.Message != "" && r.Decision != ResolveFailed:
		return Unsuitable("a reply goes only with done, and a message only with failed")
	case len(r.Reply) > maxReply:
		return protocol.Faultf(protocol.TooLarge, protocol.RanUnknown, "the reply has %d bytes, and the limit is %d", len(r.Reply), maxReply)
	}
	return nil
}

// Outcome is what the ledger is to record, or nil if the request is to run again.
func (r *Resolution) Outcome() *dedup.Outcome {
	switch r.Decision { //nolint:exhaustive // the others record nothing
	case ResolveDone:
		return &dedup.Outcome{Body: slices.Clone(r.Reply)}
	case ResolveFailed:
		return &dedup.Outcome{Fault: protocol.Faultf(protocol.Failed, protocol.RanYes, "%s", cmp.Or(r.Message, "it was interrupted, and its operator closed it as failed"))}
	}
	return nil
}
