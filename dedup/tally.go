package dedup

import "fmt"

// Stats say how much a ledger holds.
type Stats struct {
	Records int
	// Bytes is the sum of [Record.Size].
	Bytes       int64
	Interrupted int
}

func (s *Stats) add(d Stats) {
	s.Records += d.Records
	s.Bytes += d.Bytes
	s.Interrupted += d.Interrupted
}

// Growth is what replacing before with after adds to a ledger's Stats.
func Growth(before, after *Record) Stats {
	return Stats{
		Records:     count(after.State != Absent) - count(before.State != Absent),
		Bytes:       after.Size() - before.Size(),
		Interrupted: count(after.State == Interrupted) - count(before.State == Interrupted),
	}
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}

// Tally is a store's use of its quotas, in all and by caller. The zero Tally is
// empty. Its store guards it.
type Tally struct {
	total   Stats
	callers map[string]Stats
}

// Total is the use by all callers.
func (t *Tally) Total() Stats { return t.total }

// Add counts growth, which may be negative, against caller.
func (t *Tally) Add(caller string, growth Stats) {
	caller = quotaOwner(caller)
	t.total.add(growth)
	used := t.callers[caller]
	used.add(growth)
	if used == (Stats{}) {
		delete(t.callers, caller)
		return
	}
	if t.callers == nil {
		t.callers = map[string]Stats{}
	}
	t.callers[caller] = used
}

// admit reports why caller may not have another record (R8).
func (t *Tally) admit(caller string, o *Options) error {
	if all := t.total; all.Records >= o.MaxRecords || all.Bytes >= o.MaxBytes {
		return errFull("it", all, o.MaxRecords, o.MaxBytes)
	}
	if own := t.callers[quotaOwner(caller)]; own.Records >= o.MaxCallerRecords || own.Bytes >= o.MaxCallerBytes {
		return errFull("this caller's share", own, o.MaxCallerRecords, o.MaxCallerBytes)
	}
	return nil
}

func errFull(what string, used Stats, records int, bytes int64) error {
	return fmt.Errorf("%w: %s holds %d records in %d bytes, and the limits are %d and %d",
		ErrFull, what, used.Records, used.Bytes, records, bytes)
}
