package dedup

import (
	"math"
	"sync"
	"time"

	"github.com/wilco-p2p/wilco/protocol"
)

const (
	// estimateLife is how long the result of one survey is reused, so that refusals stay cheap.
	estimateLife = time.Second
	// A survey reads no more than this of the records that expire first.
	surveyRecords = 4096
	surveyBytes   = 16 << 20
	// anyMoment stands for the expiry of a record that a FORGET may remove.
	anyMoment Instant = -1
)

// roomEstimate estimates when a full store will have room.
type roomEstimate struct {
	mu     sync.Mutex
	stale  Instant
	first  Instant            // of all the records surveyed
	owners map[string]Instant // the first of each
}

// estimate sets full.RetryAfter. survey reports records that will go, and when.
func (o *roomEstimate) estimate(full *FullError, caller string, now Instant, survey func(note func(Key, Instant))) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if now >= o.stale {
		o.stale, o.owners = now.Add(estimateLife), map[string]Instant{}
		survey(o.note)
	}
	first, known := o.owners[quotaOwner(caller)]
	if !known || !full.Share {
		first = o.first
	}
	if len(o.owners) > 0 && first != anyMoment {
		full.RetryAfter = max(time.Duration(first-now), minSweepInterval)
	}
}

func (o *roomEstimate) note(key Key, expires Instant) {
	if len(o.owners) == 0 || expires < o.first {
		o.first = expires
	}
	owner := quotaOwner(key.Caller)
	if first, known := o.owners[owner]; !known || expires < first {
		o.owners[owner] = expires
	}
}

// awaitsForget reports whether r is likely to go long before it expires.
func (r *Record) awaitsForget() bool {
	return r.Kind != protocol.KindKey && (r.State == Running || r.State == Done)
}

func (d *disk) survey(note func(Key, Instant)) {
	d.mu.Lock()
	from := d.sweptTo
	for key, s := range d.slots.all {
		if s.latest.awaitsForget() {
			note(key, anyMoment)
		}
	}
	d.mu.Unlock()
	records, bytes := 0, 0
	// An error only leaves the estimate out.
	_ = scanExpiring(d.db, from, math.MaxInt64, func(key Key, expires Instant, size int) bool {
		note(key, expires)
		records, bytes = records+1, bytes+size
		return records < surveyRecords && bytes < surveyBytes
	})
}

// survey needs mu.
func (m *memory) survey(note func(Key, Instant)) {
	m.expiring.order()
	for _, e := range m.expiring.ordered[:min(len(m.expiring.ordered), surveyRecords)] {
		if e.awaitsForget() {
			note(e.Key, anyMoment)
		} else {
			note(e.Key, e.Expires)
		}
	}
}
