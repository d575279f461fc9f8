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

// diskFormat is the version of the layout below.
const diskFormat = 1

// The first byte of a key in Pebble says what it is. A name is a request ID
// followed by its caller.
const (
	spaceTally      = 'c' // caller: its Stats
	spaceExpiry     = 'e' // Expires, name: nothing. One for each Mortal record
	spaceID         = 'i' // the ledger's ID
	spaceRecord     = 'r' // name: the record
	spaceClock      = 't' // the ledger's clock at its last write
	spaceUnfinished = 'u' // name: nothing. One for each Unfinished record
)

func appendName(b []byte, key Key) []byte { return append(append(b, key.ID[:]...), key.Caller...) }

func parseName(b []byte) (Key, error) {
	const n = len(protocol.ID{})
	if len(b) < n {
		return Key{}, fmt.Errorf("the index entry %x names no record", b)
	}
	return Key{ID: protocol.ID(b), Caller: string(b[n:])}, nil
}

func appendInstant(b []byte, t Instant) []byte {
	return binary.BigEndian.AppendUint64(b, uint64(t)) //nolint:gosec // never negative
}

const instantSize = 8

func expiryBound(t Instant) []byte { return appendInstant([]byte{spaceExpiry}, t) }

// storedStats is Stats on disk.
type storedStats struct {
	Records     int   `cbor:"1,keyasint"`
	Bytes       int64 `cbor:"2,keyasint"`
	Interrupted int   `cbor:"3,keyasint,omitempty"`
}

// layout writes records and their index entries to a batch. It keeps the first
// error for the end.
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

func (l *layout) expiry(r *Record) []byte {
	l.key = appendName(appendInstant(append(l.key[:0], spaceExpiry), r.Expires), r.Key)
	return l.key
}

// replace turns what is on disk into after. An index entry is never set twice
// in a row, which lets SingleDelete remove it without leaving a tombstone.
func (l *layout) replace(before, after *Record) {
	if before.Unfinished() && !after.Unfinished() {
		l.check(l.batch.SingleDelete(l.name(spaceUnfinished, before.Key), nil))
	}
	if after.Unfinished() && !before.Unfinished() {
		l.check(l.batch.Set(l.name(spaceUnfinished, after.Key), nil, nil))
	}
	moved := before.Mortal() != after.Mortal() || before.Expires != after.Expires
	if moved && before.Mortal() {
		l.check(l.batch.SingleDelete(l.expiry(before), nil))
	}
	if moved && after.Mortal() {
		l.check(l.batch.Set(l.expiry(after), nil, nil))
	}
	if after.State != Absent {
		l.value.Reset()
		l.check(after.Encode(&l.value))
		l.check(l.batch.Set(l.name(spaceRecord, after.Key), l.value.Bytes(), nil))
	} else if before.State != Absent {
		// The size tells Pebble how much a compaction would free.
		l.check(l.batch.DeleteSized(l.name(spaceRecord, before.Key), uint32(before.Size()), nil)) //nolint:gosec // a hint
	}
}

func (l *layout) setTally(caller string, used Stats) {
	l.key = append(append(l.key[:0], spaceTally), caller...)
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

// readRecord returns an Absent record if there is none.
func readRecord(db *kv.DB, key Key) (*Record, error) {
	var rec *Record
	found, err := db.Get(appendName(append(make([]byte, 0, 80), spaceRecord), key), func(value []byte) (err error) {
		rec, err = Decode(key, value)
		return err
	})
	if !found && err == nil {
		rec = &Record{Key: key}
	}
	return rec, err
}

// readOnly reads the only key of a space into v.
func readOnly(db *kv.DB, space byte, v any) error {
	found, err := db.Get([]byte{space}, func(value []byte) error { return decoder.Unmarshal(value, v) })
	if !found && err == nil {
		return errors.New("it has lost its ID or its clock")
	}
	return err
}

func readTally(db *kv.DB, tally *Tally) error {
	return db.Scan([]byte{spaceTally}, []byte{spaceTally + 1}, func(key, value []byte) (bool, error) {
		var used storedStats
		err := decoder.Unmarshal(value, &used)
		tally.Add(string(key[1:]), Stats(used))
		return true, err
	})
}

func readUnfinished(db *kv.DB) (keys []Key, err error) {
	err = db.Scan([]byte{spaceUnfinished}, []byte{spaceUnfinished + 1}, func(k, _ []byte) (bool, error) {
		key, err := parseName(k[1:])
		keys = append(keys, key)
		return true, err
	})
	return keys, err
}

// readDue lists up to limit records that expire in [from, to], and when the
// first of them does, which is to if there is none.
func readDue(db *kv.DB, from, to Instant, limit int) (keys []Key, first Instant, err error) {
	first = to
	err = db.Scan(expiryBound(from), expiryBound(to+1), func(k, _ []byte) (bool, error) {
		key, err := parseName(k[min(len(k), 1+instantSize):])
		if err == nil {
			first = min(first, Instant(binary.BigEndian.Uint64(k[1:]))) //nolint:gosec // within the bounds
		}
		keys = append(keys, key)
		return len(keys) < limit, err
	})
	return keys, first, err
}
