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

// Unfinished returns up to limit entries that have not succeeded: the failures,
// oldest first, and then those under way, lane by lane.
func (s *Store) Unfinished(ctx context.Context, limit int) ([]Entry, error) {
	var ids []protocol.ID
	seen := map[protocol.ID]bool{}
	for _, space := range []byte{spaceFailed, spaceQueue} {
		err := s.db.Scan([]byte{space}, []byte{space + 1}, func(key, _ []byte) (bool, error) {
			if id := idOf(key); !seen[id] && len(ids) < limit {
				ids, seen[id] = append(ids, id), true
			}
			return len(ids) < limit, nil
		})
		if err != nil {
			return nil, err
		}
	}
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
