package dedup

import (
	"fmt"
	"time"
)

// FullError is an [ErrFull] that says which quota is used up, and until when.
type FullError struct {
	// Share says that the quota is the caller's share, not the whole ledger's.
	Share bool
	// Unit is "records" or "bytes".
	Unit        string
	Used, Limit int64
	// RetryAfter is how long it is until a record that counts against the quota
	// expires. The store sets it, and leaves it zero if it cannot tell.
	RetryAfter time.Duration
}

func (e *FullError) Error() string {
	whose := "it"
	if e.Share {
		whose = "this caller's share"
	}
	text := fmt.Sprintf("%v: %s holds %d %s, and the limit is %d", ErrFull, whose, e.Used, e.Unit, e.Limit)
	if e.RetryAfter > 0 {
		text += fmt.Sprintf("; room is expected in %v", max(e.RetryAfter.Round(time.Second), time.Second))
	}
	return text
}

func (e *FullError) Unwrap() error { return ErrFull }
