package dedup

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

// Usage is a store's use of its quotas, in all and by caller. The zero Usage is
// empty. It has no lock of its own.
type Usage struct {
	total   Stats
	callers map[string]Stats
}

// Total is the use by all callers.
func (t *Usage) Total() Stats { return t.total }

// Add counts growth, which may be negative, against caller.
func (t *Usage) Add(caller string, growth Stats) {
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
func (t *Usage) admit(caller string, o *Options) error {
	if full := t.total.reaches(o.MaxRecords, o.MaxBytes); full != nil {
		return full
	}
	if full := t.callers[quotaOwner(caller)].reaches(o.MaxCallerRecords, o.MaxCallerBytes); full != nil {
		full.Share = true
		return full
	}
	return nil
}

func (s Stats) reaches(records int, bytes int64) *FullError {
	switch {
	case s.Records >= records:
		return &FullError{Unit: "records", Used: int64(s.Records), Limit: int64(records)}
	case s.Bytes >= bytes:
		return &FullError{Unit: "bytes", Used: s.Bytes, Limit: bytes}
	}
	return nil
}
