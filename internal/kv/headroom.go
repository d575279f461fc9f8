package kv

import (
	"fmt"
	"sync/atomic"
	"time"
)

const (
	// New work leaves this much of the disk free, or an eighth of a small disk,
	// for the results of accepted work and for compactions.
	maxHeadroom = 256 << 20
	// headroomTTL is how long one look at the disk is believed.
	headroomTTL = 100 * time.Millisecond
)

// headroom is the last look at the disk's free space.
type headroom struct{ last atomic.Pointer[reading] }

type reading struct {
	at  time.Time
	err error
}

func (h *headroom) check(d *directory) error {
	last := h.last.Load()
	if last != nil && time.Since(last.at) < headroomTTL {
		return last.err
	}
	r := &reading{at: time.Now()}
	// A file system that cannot say is left to failsafeFS.
	if usage, err := d.FS.GetDiskUsage(d.path); err == nil {
		if keep := min(maxHeadroom, usage.TotalBytes/8); usage.AvailBytes < keep {
			r.err = fmt.Errorf("%w: it has %d bytes free, and new work needs %d", ErrNoSpace, usage.AvailBytes, keep)
		}
	}
	if h.last.CompareAndSwap(last, r) && r.err != nil && (last == nil || last.err == nil) {
		d.Logger.Warn("refusing new work until space is freed", "error", r.err)
	}
	return r.err
}
