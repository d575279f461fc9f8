package outbox

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/wilco-p2p/wilco/protocol"
)

// A group takes no more edits than this, and none once it has this many bytes.
const (
	groupEdits = 1024
	groupBytes = 16 << 20
)

// edit is one call of Update.
type edit struct {
	id     protocol.ID
	change func(*Entry, time.Time) error

	result Entry
	err    error
	done   chan struct{}
}

// group is the changes that share one sync.
type group struct {
	edits   []*edit
	changes []change
	latest  map[protocol.ID]Entry
	totals  totals
	bytes   int
}

type change struct {
	before, after Entry
	value         []byte
}

func (s *Store) keepWriting() {
	defer close(s.stopped)
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		if s.due.IsZero() {
			timer.Stop()
		} else {
			timer.Reset(s.due.Sub(s.Now()))
		}
		g := &group{latest: map[protocol.ID]Entry{}, totals: s.totals}
		select {
		case <-s.closing:
			return
		case <-timer.C:
			s.sweep(g)
		case e := <-s.edits:
			s.gather(g, e)
		}
		s.commit(g)
	}
}

// gather applies e and the edits that wait behind it.
func (s *Store) gather(g *group, e *edit) {
	for {
		g.edits = append(g.edits, e)
		e.result, e.err = s.apply(g, e.id, e.change)
		if len(g.edits) == groupEdits || g.bytes >= groupBytes {
			return
		}
		select {
		case e = <-s.edits:
		default:
			return
		}
	}
}

// sweep ages the entries that are due.
func (s *Store) sweep(g *group) {
	ids, next, err := readDue(s.db, s.due, s.Now(), groupEdits)
	for _, id := range ids {
		_, failed := s.apply(g, id, unchanged)
		err = cmp.Or(err, failed)
	}
	if err != nil && s.options.Logger != nil {
		s.options.Logger.Warn("cannot sweep the outbox", "error", err)
	}
	s.due = next
}

// apply makes one change in g.
func (s *Store) apply(g *group, id protocol.ID, edit func(*Entry, time.Time) error) (Entry, error) {
	before, known := g.latest[id]
	if !known {
		var err error
		if before, err = readEntry(s.db, id); err != nil {
			return Entry{}, err
		}
	}
	after, now := before, s.Now()
	if after.Exists() && after.Generation != g.totals.Generation {
		after.inherit()
	}
	after.age(now)
	if err := edit(&after, now); err != nil {
		return Entry{}, err
	}
	if after.Exists() {
		after.Generation = g.totals.Generation
	}
	next := g.totals
	if after.Seq == unnumbered {
		next.Seq++
		after.Seq = next.Seq
	}
	old, errOld := encoder.Marshal(&before)
	value, err := encoder.Marshal(&after)
	if err = errors.Join(err, errOld); err != nil || bytes.Equal(old, value) {
		return after, err
	}
	next.count(&before, -1)
	next.count(&after, +1)
	if !before.Exists() {
		if err := s.admit(next); err != nil {
			return Entry{}, err
		}
	}
	g.changes = append(g.changes, change{before, after, value})
	g.bytes += len(after.Body) + len(after.Reply)
	after.Body, after.Reply = nil, nil
	g.totals, g.latest[id] = next, after
	return after, nil
}

func (s *Store) admit(t totals) error {
	switch o := &s.options; {
	case t.Sends > o.MaxSends:
		return fmt.Errorf("%w: it holds its limit of %d sends that are undelivered or have failed; cancel or dismiss some", ErrFull, o.MaxSends)
	case t.Bytes > o.MaxBytes:
		return fmt.Errorf("%w: this send would take it to %d bytes, and the limit is %d; cancel or dismiss some", ErrFull, t.Bytes, o.MaxBytes)
	}
	return nil
}

// commit writes g, and then tells those who wait for it.
func (s *Store) commit(g *group) {
	var err error
	if len(g.changes) > 0 {
		g.totals.Clock = s.clock.read()
		err = s.db.Commit(func(batch *pebble.Batch) error { return g.write(batch) })
	}
	if err == nil {
		s.publish(g)
	}
	for _, e := range g.edits {
		if err != nil && e.err == nil {
			e.result, e.err = Entry{}, fmt.Errorf("%w: %w", ErrUnsure, err)
		}
		close(e.done)
	}
}

func (s *Store) publish(g *group) {
	if g.totals.Bytes != s.totals.Bytes {
		s.db.SetLive(g.totals.Bytes)
	}
	s.totals = g.totals
	for i := range g.changes {
		c := &g.changes[i]
		if due := c.after.Due; !due.IsZero() && (s.due.IsZero() || due.Before(s.due)) {
			s.due = due
		}
		if s.options.Changed != nil {
			s.options.Changed(&c.before, &c.after)
		}
	}
}
