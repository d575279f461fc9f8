package dedup

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/wilco-p2p/wilco/internal/kv"
	"github.com/wilco-p2p/wilco/protocol"
)

// diskFormat is the version of the layout below. Format 1 had no pieces, and is
// read as it is.
const diskFormat = 2

// The first byte of a key in Pebble says what it is. A name is a caller followed
// by a request ID. Names are random, and Pebble rewrites randomly placed keys
// many times over, so only a small pointer is stored by name. The records
// themselves are stored by time, and are mostly written once.
const (
	spaceUsage      = 'c' // caller: its Stats
	spaceFormer     = 'f' // the ledger's former IDs, if it has been renewed
	spaceID         = 'i' // the ledger's ID
	spaceWAL        = 'j' // number: a page's entries, one after another
	spaceName       = 'n' // name: Expires, for each record that can expire
	spacePiece      = 'p' // Expires, name, number: a piece of a long reply
	spaceClock      = 't' // the ledger's clock at its last write
	spaceUnfinished = 'u' // name: each Unfinished record
	spaceExpiring   = 'x' // Expires, name: each record that can expire
)

// largeRecord is the size from which a deletion tells Pebble how much it frees.
const largeRecord = 4 << 10

func appendName(b []byte, key Key) []byte { return append(append(b, key.Caller...), key.ID[:]...) }

func parseName(b []byte) (Key, error) {
	n := len(b) - len(protocol.ID{})
	if n < 0 {
		return Key{}, fmt.Errorf("the key %x names no record", b)
	}
	return Key{Caller: string(b[:n]), ID: protocol.ID(b[n:])}, nil
}

func appendInstant(b []byte, t Instant) []byte {
	return binary.BigEndian.AppendUint64(b, uint64(t)) //nolint:gosec // never negative
}

const instantSize = 8

func expiryBound(t Instant) []byte { return appendInstant([]byte{spaceExpiring}, t) }

// storedStats is Stats on disk.
type storedStats struct {
	Records     int   `cbor:"1,keyasint"`
	Bytes       int64 `cbor:"2,keyasint"`
	Interrupted int   `cbor:"3,keyasint,omitempty"`
}

// layout writes records to a batch. It keeps the first error for the end.
type layout struct {
	batch *pebble.Batch
	key   []byte
	value bytes.Buffer
	err   error
}

func (l *layout) check(err error) {
	if l.err == nil {
		l.err = err
	}
}

func (l *layout) name(space byte, key Key) []byte {
	l.key = appendName(append(l.key[:0], space), key)
	return l.key
}

func (l *layout) expiring(r *Record) []byte {
	l.key = appendName(appendInstant(append(l.key[:0], spaceExpiring), r.Expires), r.Key)
	return l.key
}

func pageKey(number uint64) []byte {
	return binary.BigEndian.AppendUint64([]byte{spaceWAL}, number)
}

func (l *layout) write(w *commitPlan) {
	for _, f := range w.indexed {
		l.remove(f.before)
		l.add(f.after)
	}
	for _, number := range w.retired {
		l.check(l.batch.SingleDelete(pageKey(number), nil))
	}
	if len(w.entries) > 0 {
		l.value.Reset()
		l.check(encodePage(&l.value, w.entries))
		l.check(l.batch.Set(pageKey(w.page), l.value.Bytes(), nil))
	}
}

// remove must come between any two adds of a key. That allows SingleDelete,
// which cancels out with the one value and leaves no tombstone in Pebble.
func (l *layout) remove(r *Record) {
	if r.Unfinished() {
		l.check(l.batch.SingleDelete(l.name(spaceUnfinished, r.Key), nil))
	}
	if !r.CanExpire() {
		return
	}
	l.check(l.batch.SingleDelete(l.name(spaceName, r.Key), nil))
	size := r.Size()
	if reply := r.Outcome.replySize(); reply > pieceSize {
		l.removePieces(r, reply)
		size -= int64(reply)
	}
	if size < largeRecord {
		l.check(l.batch.SingleDelete(l.expiring(r), nil))
	} else {
		l.check(l.batch.DeleteSized(l.expiring(r), uint32(size), nil)) //nolint:gosec // a hint
	}
}

func (l *layout) add(r *Record) {
	if r.State == Absent {
		return
	}
	l.value.Reset()
	if size := r.Outcome.replySize(); size > pieceSize { // Only a Done record has a reply.
		l.addPieces(r, size)
	} else {
		l.check(r.Encode(&l.value))
	}
	if r.Unfinished() {
		l.check(l.batch.Set(l.name(spaceUnfinished, r.Key), l.value.Bytes(), nil))
	}
	if r.CanExpire() {
		l.check(l.batch.Set(l.expiring(r), l.value.Bytes(), nil))
		l.check(l.batch.Set(l.name(spaceName, r.Key), appendInstant(l.value.AvailableBuffer(), r.Expires), nil))
	}
}

func (l *layout) setUsage(caller string, used Stats) {
	l.key = append(append(l.key[:0], spaceUsage), caller...)
	if used == (Stats{}) {
		l.check(l.batch.Delete(l.key, nil))
		return
	}
	l.set(l.key, storedStats(used))
}

func (l *layout) setID(id protocol.ID) { l.set([]byte{spaceID}, id) }

func (l *layout) setClock(now Instant) { l.set([]byte{spaceClock}, now) }

func (l *layout) set(key []byte, v any) {
	l.value.Reset()
	l.check(encoder.MarshalToBuffer(v, &l.value))
	l.check(l.batch.Set(key, l.value.Bytes(), nil))
}

// commit writes, durably and all at once, what fill lays out.
func commit(db *kv.DB, fill func(*layout)) error {
	return db.Commit(func(batch *pebble.Batch) error {
		l := layout{batch: batch}
		fill(&l)
		return l.err
	})
}

// findExpiring returns where key's expiring record is stored, or nil if it has none.
// Nobody may write that key until the record has been read.
func findExpiring(db *kv.DB, key Key) (place []byte, err error) {
	_, err = db.Get(appendName(append(make([]byte, 0, 80), spaceName), key), func(expires []byte) error {
		place = appendName(append(append(make([]byte, 0, 96), spaceExpiring), expires...), key)
		return nil
	})
	return place, err
}

func readExpiring(db *kv.DB, key Key, place []byte) (rec *Record, err error) {
	var lengths []uint32
	found, err := db.Get(place, func(value []byte) (err error) {
		rec, lengths, err = decodeIndexed(key, value)
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case !found:
		return nil, db.Damaged(fmt.Errorf("the record of %v from %s is missing", key.ID, key.Caller))
	}
	return rec, readPieces(db, rec, lengths)
}

// readOnly reads the only key of a space into v.
func readOnly(db *kv.DB, space byte, v any) error {
	found, err := db.Get([]byte{space}, func(value []byte) error { return decoder.Unmarshal(value, v) })
	if !found && err == nil {
		return errors.New("it has lost its ID or its clock")
	}
	return err
}

func readIDs(db *kv.DB) (id protocol.ID, former []protocol.ID, err error) {
	_, err = db.Get([]byte{spaceFormer}, func(value []byte) error { return decoder.Unmarshal(value, &former) })
	if err == nil {
		err = readOnly(db, spaceID, &id)
	}
	return id, former, err
}

func readUsage(db *kv.DB, usage *Usage) error {
	return db.Scan([]byte{spaceUsage}, []byte{spaceUsage + 1}, func(key, value []byte) (bool, error) {
		var used storedStats
		err := decoder.Unmarshal(value, &used)
		usage.Add(string(key[1:]), Stats(used))
		return true, err
	})
}

func readUnfinished(db *kv.DB, each func(*Record)) error {
	return db.Scan([]byte{spaceUnfinished}, []byte{spaceUnfinished + 1}, func(k, value []byte) (bool, error) {
		key, err := parseName(k[1:])
		if err != nil {
			return false, err
		}
		rec, err := Decode(key, value)
		if err == nil {
			each(rec)
		}
		return true, err
	})
}

func readWAL(db *kv.DB, each func(number uint64, entries []walEntry)) error {
	return db.Scan([]byte{spaceWAL}, []byte{spaceWAL + 1}, func(key, value []byte) (bool, error) {
		if len(key) != len(pageKey(0)) {
			return false, fmt.Errorf("the key %x names no page of the write-ahead log", key)
		}
		entries, err := parsePage(value)
		each(binary.BigEndian.Uint64(key[1:]), entries)
		return true, err
	})
}

// scanExpiring visits the records that expire in [from, to], in that order, while
// visit asks for more.
func scanExpiring(db *kv.DB, from, to Instant, visit func(key Key, expires Instant, size int) bool) error {
	return db.Scan(expiryBound(from), expiryBound(to.Add(1)), func(k, value []byte) (bool, error) {
		key, err := parseName(k[min(len(k), 1+instantSize):])
		inPieces, _ := cutHead(value)
		return err == nil && visit(key, Instant(binary.BigEndian.Uint64(k[1:])), len(value)+inPieces), err //nolint:gosec // within the bounds
	})
}

// readDue lists up to limit records that expire in [from, to], and when the
// first of them does, which is to if there is none.
func readDue(db *kv.DB, from, to Instant, limit int) (keys []Key, first Instant, err error) {
	first = to
	err = scanExpiring(db, from, to, func(key Key, expires Instant, _ int) bool {
		keys, first = append(keys, key), min(first, expires)
		return len(keys) < limit
	})
	return keys, first, err
}
