package outbox

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/wilco-p2p/wilco/protocol"
)

// Payload returns e's body or, if it has succeeded, its reply.
func (s *Store) Payload(e *Entry) (payload []byte, err error) {
	if e.Size == 0 {
		return nil, nil
	}
	found, err := s.db.Get(e.payloadKey(), func(value []byte) error {
		payload = bytes.Clone(value)
		return nil
	})
	if err == nil && !found {
		err = fmt.Errorf("the outbox no longer holds the content of send %v", e.ID)
	}
	return payload, err
}

// Place is an entry's place in its lane.
type Place struct {
	ID   protocol.ID
	Seq  uint64
	Size int
}

// Queue returns up to limit places in lane, whose Seq is in [from, to].
func (s *Store) Queue(lane Lane, from, to uint64, limit int) (places []Place, err error) {
	start := lane.key(from)
	err = s.db.Scan(start, lane.key(to+1), func(key, _ []byte) (bool, error) {
		numbers := key[len(start)-8:]
		places = append(places, Place{idOf(key), binary.BigEndian.Uint64(numbers), int(binary.BigEndian.Uint32(numbers[8:]))})
		return len(places) < limit, nil
	})
	return places, err
}

// Stats say how much an outbox holds, as Options.MaxSends and MaxBytes count it.
type Stats struct {
	// Sends are those that have not succeeded.
	Sends int
	Bytes int64
}

// Stats are as of the last write.
func (s *Store) Stats() (Stats, error) {
	t, err := readTotals(s.db)
	return Stats{t.Sends, t.Bytes}, err
}

// Lanes returns those that have entries, and a Seq that none exceeds.
func (s *Store) Lanes() (lanes []Lane, last uint64, err error) {
	t, err := readTotals(s.db)
	for from := []byte{spaceQueue}; from != nil && err == nil; {
		start := from
		from = nil
		err = s.db.Scan(start, []byte{spaceQueue + 1}, func(key, _ []byte) (bool, error) {
			peer, rest, _ := bytes.Cut(key[1:], []byte{0})
			op, _, _ := bytes.Cut(rest, []byte{0})
			lane := Lane{string(peer), string(op)}
			lanes, from = append(lanes, lane), lane.key(math.MaxUint64)
			return false, nil
		})
	}
	return lanes, t.Seq, err
}

// Cursor is a place in the list of the entries that have not succeeded: the
// failures, oldest first, and then those under way, lane by lane. The zero Cursor
// is at its start. It stays valid when the store is closed and opened again.
//
// The list is not a snapshot, so a send that ends while it is read may be missed.
type Cursor struct {
	next          []byte // the index key to go on from
	inQueue, done bool
}

// Done reports whether the list has been read to its end.
func (c *Cursor) Done() bool { return c.done }

// InFailures reports whether the cursor has yet to reach the sends under way.
func (c *Cursor) InFailures() bool { return !c.inQueue }

// Unfinished moves c over up to limit entries, all in one half of the list, and
// returns them. It may return none before the end.
func (s *Store) Unfinished(ctx context.Context, c *Cursor, limit int) ([]Entry, error) {
	space := byte(spaceQueue)
	if c.InFailures() {
		space = spaceFailed
	}
	from := c.next
	if from == nil {
		from = []byte{space}
	}
	var ids []protocol.ID
	c.next = nil
	err := s.db.Scan(from, []byte{space + 1}, func(key, _ []byte) (bool, error) {
		if len(ids) == limit {
			c.next = bytes.Clone(key)
			return false, nil
		}
		ids = append(ids, idOf(key))
		return true, nil
	})
	if err != nil {
		return nil, err
	}
	if space == spaceFailed {
		c.inQueue = c.next == nil
		return s.getUnfinished(ctx, ids)
	}
	c.done = c.next == nil
	// A failure stays queued while its peer is asked, and has been listed. This
	// looks at the disk, because Get would fail the sends that have just expired.
	ids = slices.DeleteFunc(ids, func(id protocol.ID) bool {
		e, err := readEntry(s.db, id)
		return err == nil && e.Over()
	})
	return s.getUnfinished(ctx, ids)
}

// getUnfinished reads a group at a time, so that those which expire share a sync.
func (s *Store) getUnfinished(ctx context.Context, ids []protocol.ID) ([]Entry, error) {
	entries := make([]Entry, len(ids))
	var readers errgroup.Group
	readers.SetLimit(groupEdits)
	for i, id := range ids {
		readers.Go(func() (err error) {
			entries[i], err = s.Get(ctx, id)
			return err
		})
	}
	err := readers.Wait()
	return slices.DeleteFunc(entries, func(e Entry) bool { return !e.Exists() || e.Succeeded() }), err
}
