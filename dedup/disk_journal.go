package dedup

import (
	"time"

	"github.com/wilco-p2p/wilco/protocol"
)

const (
	// pageLife outlasts the wait for a FORGET, which callers send in batches.
	pageLife = 500 * time.Millisecond
	// maxJournal bounds the size of the groups that the journal's pages stand for.
	maxJournal = 32 << 20
	// maxNote is the size of a record that is too large to risk writing twice.
	maxNote = 64 << 10
)

// journal spares Pebble the records that soon change. Most are claimed, finished
// and forgotten within moments, and filing each version under keys of its own
// would cost more than all the rest of a call. So a group notes such records on
// one page, under one key. When a page is retired, those that have not changed
// since are filed. After a crash, a key's last note overrides what is filed.
//
// It belongs to the store's writer, which holds the store's mutex to use it.
type journal struct {
	pages []*page // oldest first
	last  uint64  // the number of the newest page that there has been
	bytes int64
}

type page struct {
	number  uint64
	slots   []*slot
	bytes   int64
	written Instant
}

// note is a key's record, or with none says to go by what is filed.
type note struct {
	key    Key
	record *Record
}

// writing is what one commit does to the journal and the files.
type writing struct {
	page    uint64
	notes   []note
	retired []uint64
	filed   []filing
}

type filing struct {
	slot          *slot
	before, after *Record
}

// fleeting reports whether r is likely to change within a page's life.
func fleeting(r *Record) bool {
	return r.State == Running || r.State == Done && r.Kind != protocol.KindKey && r.Size() < maxNote
}

// add plans the writing of g's slots.
func (j *journal) add(w *writing, g *group, now Instant) {
	p := &page{number: j.last + 1, slots: g.slots, bytes: g.bytes, written: now}
	for _, s := range g.slots {
		if fleeting(s.latest) {
			s.page, w.notes = p, append(w.notes, note{s.latest.Key, s.latest})
			continue
		}
		if s.page != nil {
			w.notes = append(w.notes, note{key: s.latest.Key})
		}
		w.file(s)
	}
	if len(w.notes) > 0 {
		w.page = p.number
		j.append(p)
	}
}

func (j *journal) append(p *page) {
	j.pages, j.last, j.bytes = append(j.pages, p), p.number, j.bytes+p.bytes
}

// retire plans the end of the pages that were written by the given time, and of
// those for which there is no room.
func (j *journal) retire(w *writing, by Instant) {
	for len(j.pages) > 0 && (j.pages[0].written <= by || j.bytes > maxJournal) {
		p := j.pages[0]
		j.pages[0], j.pages, j.bytes = nil, j.pages[1:], j.bytes-p.bytes
		for _, s := range p.slots {
			if s.page == p {
				w.file(s)
			}
		}
		if p.number == w.page {
			w.notes = nil
		} else {
			w.retired = append(w.retired, p.number)
		}
	}
}

func (w *writing) file(s *slot) {
	w.filed = append(w.filed, filing{s, s.filed, s.latest})
	s.filed, s.page = s.latest, nil
}

// loadJournal makes slots for the records that only the journal has.
func (d *disk) loadJournal() error {
	records := map[Key]*Record{}
	err := readJournal(d.db, func(number uint64, notes []note) {
		d.journal.append(&page{number: number})
		for _, n := range notes {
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
		s.latest, s.page = rec, d.journal.pages[len(d.journal.pages)-1]
		s.page.slots = append(s.page.slots, s)
	}
	return nil
}
