package dedup

import (
	"time"

	"github.com/wilco-p2p/wilco/protocol"
)

const (
	// pageLife outlasts the wait for a FORGET, which callers send in batches.
	pageLife = 500 * time.Millisecond
	// maxWALBytes bounds the total size of the commit groups that have a page in the log.
	maxWALBytes = 32 << 20
	// maxWALEntry is the size from which a finished record skips the log, since it
	// would cost too much to write twice.
	maxWALEntry = 64 << 10
)

// wal is the store's own write-ahead log, which it keeps inside Pebble. Most records
// are claimed, finished and forgotten within milliseconds, and giving each version
// keys of its own would cost more than all the rest of a call. So each group commit
// appends its short-lived records to the log as one page, under one key.
//
// A page is retired after pageLife. Its records that have not changed since are then
// indexed, which means stored under keys of their own. After a crash, a key's last
// entry in the log overrides its indexed record.
//
// The log belongs to the store's writer, which holds the store's mutex to use it.
type wal struct {
	pages []*page // oldest first
	last  uint64  // the number of the newest page that there has been
	bytes int64
}

// page is what one group commit appended to the log.
type page struct {
	number  uint64
	slots   []*slot
	bytes   int64
	written Instant
}

// walEntry is a key's record. An entry with no record says that the indexed one is current.
type walEntry struct {
	key    Key
	record *Record
}

// commitPlan is what one commit does to the log and to the indexed records.
type commitPlan struct {
	page    uint64
	entries []walEntry
	retired []uint64
	indexed []indexUpdate
}

// indexUpdate replaces the indexed record of a slot.
type indexUpdate struct {
	slot          *slot
	before, after *Record
}

// shortLived reports whether r is likely to change within a page's life.
func shortLived(r *Record) bool {
	return r.State == Running || r.State == Done && r.Kind != protocol.KindKey && r.Size() < maxWALEntry
}

// add plans the writing of g's slots.
func (log *wal) add(w *commitPlan, g *commitGroup, now Instant) {
	p := &page{number: log.last + 1, slots: g.slots, bytes: g.bytes, written: now}
	for _, s := range g.slots {
		if shortLived(s.latest) {
			s.page, w.entries = p, append(w.entries, walEntry{s.latest.Key, s.latest})
			continue
		}
		if s.page != nil {
			w.entries = append(w.entries, walEntry{key: s.latest.Key})
		}
		w.index(s)
	}
	if len(w.entries) > 0 {
		w.page = p.number
		log.append(p)
	}
}

func (log *wal) append(p *page) {
	log.pages, log.last, log.bytes = append(log.pages, p), p.number, log.bytes+p.bytes
}

// retire plans the removal of the pages that were written by the given time, and of
// the oldest pages while the log is over its limit.
func (log *wal) retire(w *commitPlan, by Instant) {
	for len(log.pages) > 0 && (log.pages[0].written <= by || log.bytes > maxWALBytes) {
		p := log.pages[0]
		log.pages[0], log.pages, log.bytes = nil, log.pages[1:], log.bytes-p.bytes
		for _, s := range p.slots {
			if s.page == p {
				w.index(s)
			}
		}
		if p.number == w.page {
			w.entries = nil
		} else {
			w.retired = append(w.retired, p.number)
		}
	}
}

func (w *commitPlan) index(s *slot) {
	w.indexed = append(w.indexed, indexUpdate{s, s.indexed, s.latest})
	s.indexed, s.page = s.latest, nil
}

// replayWAL makes slots for the records that are only in the log.
func (d *disk) replayWAL() error {
	records := map[Key]*Record{}
	err := readWAL(d.db, func(number uint64, entries []walEntry) {
		d.wal.append(&page{number: number})
		for _, n := range entries {
			records[n.key] = n.record
		}
	})
	if err != nil {
		return err
	}
	for key, rec := range records {
		if rec == nil {
			continue
		}
		s := d.slots.get(key)
		if s == nil {
			if s, err = d.readSlot(key); err != nil {
				return err
			}
			d.slots.put(key, s)
		}
		s.latest, s.page = rec, d.wal.pages[len(d.wal.pages)-1]
		s.page.slots = append(s.page.slots, s)
	}
	return nil
}
