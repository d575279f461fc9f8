package outbox

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/fxamacker/cbor/v2"

	"github.com/wilco-p2p/wilco/internal/kv"
	"github.com/wilco-p2p/wilco/protocol"
)

// format is the version of the layout below, and of Entry's keys.
const format = 1

// The first byte of a key says what it is. Every index key ends in an ID, and has no value.
const (
	spaceBody   = 'b' // ID: the body, until the send succeeds
	spaceDue    = 'd' // Due, ID
	spaceEntry  = 'e' // ID: the Entry
	spaceFailed = 'f' // Ended, ID
	spaceQueue  = 'q' // peer, 0, op, 0, Seq, Size, ID
	spaceReply  = 'r' // ID: the reply
	spaceTotals = 't' // the totals
)

const (
	idSize = len(protocol.ID{})
	// entryCost is about what an entry takes beside its body or reply.
	entryCost = 512
)

// The modes are immutable, and their constant options cannot be refused.
var (
	encoder, _ = cbor.EncOptions{Time: cbor.TimeRFC3339NanoUTC, Sort: cbor.SortBytewiseLexical}.EncMode()
	decoder, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid}.DecMode()
)

// totals are written with every group.
type totals struct {
	Sends int     `cbor:"1,keyasint"`
	Bytes int64   `cbor:"2,keyasint"`
	Seq   uint64  `cbor:"3,keyasint"` // the last one given out
	Clock reading `cbor:"4,keyasint"`
	// Generation counts the times that the outbox has been found to be a copy.
	Generation uint64 `cbor:"5,keyasint,omitempty"`
}

func (t *totals) count(e *Entry, sign int) {
	if !e.Exists() {
		return
	}
	t.Bytes += int64(sign * (entryCost + e.Size))
	if !e.Succeeded() {
		t.Sends += sign
	}
}

func idKey(space byte, id protocol.ID) []byte { return append([]byte{space}, id[:]...) }

func timeKey(space byte, t time.Time) []byte {
	return binary.BigEndian.AppendUint64([]byte{space}, uint64(t.UnixNano()))
}

func (l Lane) key(seq uint64) []byte {
	return binary.BigEndian.AppendUint64(fmt.Appendf(nil, "%c%s\x00%s\x00", spaceQueue, l.Peer, l.Op), seq)
}

func idOf(key []byte) protocol.ID { return protocol.ID(key[len(key)-idSize:]) }

// indexKeys are the entry's keys in each index, or nil where it has none.
func (e *Entry) indexKeys() (keys [3][]byte) {
	if e.Queued() {
		keys[0] = append(binary.BigEndian.AppendUint32(e.key(e.Seq), uint32(e.Size)), e.ID[:]...)
	}
	if e.Fault != nil {
		keys[1] = append(timeKey(spaceFailed, e.Ended), e.ID[:]...)
	}
	if !e.Due.IsZero() {
		keys[2] = append(timeKey(spaceDue, e.Due), e.ID[:]...)
	}
	return keys
}

func (g *group) write(batch *pebble.Batch) error {
	value, err := encoder.Marshal(g.totals)
	for i := 0; i < len(g.changes) && err == nil; i++ {
		err = g.changes[i].write(batch)
	}
	return errors.Join(err, batch.Set([]byte{spaceTotals}, value, nil))
}

func (c *change) write(batch *pebble.Batch) error {
	var errs []error
	set := func(key, value []byte) { errs = append(errs, batch.Set(key, value, nil)) }
	remove := func(key []byte) { errs = append(errs, batch.Delete(key, nil)) }
	before, after, id := &c.before, &c.after, c.after.ID

	old := before.indexKeys()
	for i, key := range after.indexKeys() {
		if bytes.Equal(old[i], key) {
			continue
		}
		if old[i] != nil {
			remove(old[i])
		}
		if key != nil {
			set(key, nil)
		}
	}
	// The size tells Pebble how much a compaction would free.
	if gone := !after.Exists() || after.Succeeded() != before.Succeeded(); gone && before.Size > 0 {
		errs = append(errs, batch.DeleteSized(before.payloadKey(), uint32(before.Size), nil))
	}
	if payload := after.payload(); len(payload) > 0 {
		set(after.payloadKey(), payload)
	}
	if after.Exists() {
		set(idKey(spaceEntry, id), c.value)
	} else {
		remove(idKey(spaceEntry, id))
	}
	return errors.Join(errs...)
}

func (e *Entry) payload() []byte {
	if e.Succeeded() {
		return e.Reply
	}
	return e.Body
}

func (e *Entry) payloadKey() []byte {
	if e.Succeeded() {
		return idKey(spaceReply, e.ID)
	}
	return idKey(spaceBody, e.ID)
}

func readEntry(db *kv.DB, id protocol.ID) (Entry, error) {
	e := Entry{ID: id}
	_, err := db.Get(idKey(spaceEntry, id), func(value []byte) error { return decoder.Unmarshal(value, &e) })
	return e, err
}

func readTotals(db *kv.DB) (t totals, err error) {
	_, err = db.Get([]byte{spaceTotals}, func(value []byte) error { return decoder.Unmarshal(value, &t) })
	return t, err
}

// readDue lists up to limit entries that are Due in [from, to], and says when
// the next one is, if there is another.
func readDue(db *kv.DB, from, to time.Time, limit int) (ids []protocol.ID, next time.Time, err error) {
	err = db.Scan(timeKey(spaceDue, from), []byte{spaceDue + 1}, func(key, _ []byte) (bool, error) {
		if due := time.Unix(0, int64(binary.BigEndian.Uint64(key[1:]))); due.After(to) || len(ids) == limit {
			next = due
			return false, nil
		}
		ids = append(ids, idOf(key))
		return true, nil
	})
	return ids, next, err
}
