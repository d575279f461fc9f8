package dedup

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"

	"github.com/wilco-p2p/wilco/internal/kv"
)

// Pebble holds several copies of a value while it flushes, compacts or reads it.
// So a reply that is longer than pieceSize is stored in pieces, apart from its
// record. In the record's place is then a head: headMark, the reply's length as a
// varint, a CBOR array of the lengths of its body and its chunks, and the record
// without them.
const (
	pieceSize = 128 << 10
	// headMark begins no stored record, which is a CBOR map.
	headMark = 0
)

// replySize is the length of the body and the chunks.
func (o *Outcome) replySize() int {
	size := len(o.Body)
	for _, chunk := range o.Chunks {
		size += len(chunk)
	}
	return size
}

// appendPieceKey follows the order of the expiring records.
func appendPieceKey(b []byte, r *Record, offset int) []byte {
	b = appendName(appendInstant(append(b, spacePiece), r.Expires), r.Key)
	return binary.BigEndian.AppendUint32(b, uint32(offset/pieceSize)) //nolint:gosec // within the body limit
}

// addPieces stores r's reply, which is size long, and leaves its head in l.value.
func (l *layout) addPieces(r *Record, size int) {
	reply := net.Buffers(slices.Concat([][]byte{r.Outcome.Body}, r.Outcome.Chunks))
	lengths := make([]int, len(reply))
	for i, part := range reply {
		lengths[i] = len(part)
	}
	for offset := 0; offset < size; offset += pieceSize {
		l.key = appendPieceKey(l.key[:0], r, offset)
		piece := l.batch.SetDeferred(len(l.key), min(pieceSize, size-offset))
		copy(piece.Key, l.key)
		_, err := io.ReadFull(&reply, piece.Value)
		l.check(errors.Join(err, piece.Finish()))
	}
	bare := *r
	bare.Outcome.Body, bare.Outcome.Chunks = nil, nil
	l.value.Write(binary.AppendUvarint([]byte{headMark}, uint64(size))) //nolint:gosec // never negative
	l.check(encoder.MarshalToBuffer(lengths, &l.value))
	l.check(bare.Encode(&l.value))
}

// removePieces does no harm to a long record that format 1 stored whole.
func (l *layout) removePieces(r *Record, size int) {
	for offset := 0; offset < size; offset += pieceSize {
		l.key = appendPieceKey(l.key[:0], r, offset)
		l.check(l.batch.DeleteSized(l.key, uint32(min(pieceSize, size-offset)), nil)) //nolint:gosec // a hint
	}
}

// cutHead returns the length of the reply that a stored value keeps in pieces, which
// is zero unless it is a head, and what follows.
func cutHead(value []byte) (size int, rest []byte) {
	if len(value) == 0 || value[0] != headMark {
		return 0, value
	}
	length, n := binary.Uvarint(value[1:])
	return int(length), value[1+max(n, 0):] //nolint:gosec // readPieces believes only what it finds
}

// decodeIndexed reads a record that can expire. If its reply is in pieces it also returns the
// lengths for readPieces.
func decodeIndexed(key Key, value []byte) (rec *Record, lengths []uint32, err error) {
	size, rest := cutHead(value)
	if size != 0 {
		if rest, err = decoder.UnmarshalFirst(rest, &lengths); err != nil {
			return nil, nil, fmt.Errorf("cannot read the record of %v from %s: %w", key.ID, key.Caller, err)
		}
	}
	rec, err = Decode(key, rest)
	return rec, lengths, err
}

// readPieces gives r its body and chunks, which have these lengths.
func readPieces(db *kv.DB, r *Record, lengths []uint32) error {
	size := 0
	for _, length := range lengths {
		size += int(length)
	}
	reply := make([]byte, 0, size)
	for offset := 0; offset < size; offset += pieceSize {
		_, err := db.Get(appendPieceKey(nil, r, offset), func(piece []byte) error {
			reply = append(reply, piece...)
			return nil
		})
		if err != nil {
			return err
		}
		if len(reply) != min(offset+pieceSize, size) {
			return db.Damaged(fmt.Errorf("a piece of the reply to %v from %s is missing", r.ID, r.Caller))
		}
	}
	for i, length := range lengths {
		part := reply[:length:length]
		reply = reply[length:]
		switch {
		case i > 0:
			r.Outcome.Chunks = append(r.Outcome.Chunks, part)
		case length > 0:
			r.Outcome.Body = part
		}
	}
	return nil
}
