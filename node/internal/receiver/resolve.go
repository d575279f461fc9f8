package receiver

import (
	"context"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/protocol"
)

// Resolve closes an interrupted request with an outcome or, if that is nil, lets it
// run again. If key names no caller, only one caller may have an interrupted request
// with its ID, and found is false if none has.
func Resolve(ctx context.Context, ledger *dedup.Ledger, key dedup.Key, outcome *dedup.Outcome) (found bool, _ error) {
	if key.Caller != "" {
		return true, ledger.Resolve(ctx, key, outcome)
	}
	records, err := ledger.Unfinished(ctx)
	var callers []string
	for _, record := range records {
		if record.ID == key.ID && record.State == dedup.Interrupted {
			callers = append(callers, record.Caller)
		}
	}
	switch {
	case err != nil || len(callers) == 0:
		return false, err
	case len(callers) > 1:
		return true, protocol.Faultf(protocol.BadRequest, protocol.RanUnknown,
			"%d callers have an interrupted request %v; name one of %v", len(callers), key.ID, callers)
	}
	key.Caller = callers[0]
	return true, ledger.Resolve(ctx, key, outcome)
}
