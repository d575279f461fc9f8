package dedup

import (
	"crypto/rand"
	"reflect"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/wilco-p2p/wilco/protocol"
)

func TestALongReplyIsStoredInPiecesAndReadWhole(t *testing.T) {
	noise := func(size int) []byte {
		b := make([]byte, size)
		rand.Read(b)
		return b
	}
	inPieces := (*layout).add
	asInFormat1 := func(l *layout, r *Record) {
		l.check(r.Encode(&l.value))
		l.check(l.batch.Set(l.expiring(r), l.value.Bytes(), nil))
		l.check(l.batch.Set(l.name(spaceName, r.Key), appendInstant(nil, r.Expires), nil))
	}
	for name, c := range map[string]struct {
		outcome Outcome
		index   func(*layout, *Record)
		pieces  int
	}{
		"one piece's worth": {Outcome{Body: noise(pieceSize)}, inPieces, 0},
		"a byte more":       {Outcome{Body: noise(pieceSize + 1)}, inPieces, 2},
		"chunks alone":      {Outcome{Run: 1, Chunks: [][]byte{noise(1), noise(2*pieceSize - 1)}}, inPieces, 2},
		"chunks and a body": {Outcome{Run: 1, Body: noise(7), Chunks: [][]byte{noise(pieceSize), noise(3), noise(pieceSize)}}, inPieces, 3},
		"format 1":          {Outcome{Body: noise(3 * pieceSize)}, asInFormat1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			db, err := openDB("ledger", Options{FS: vfs.NewMem()}, true)
			if err != nil {
				t.Fatal(err)
			}
			defer db.Close()
			write := func(fill func(*layout), wantPieces int) *Record {
				pieces, key := 0, Key{Caller: "a", ID: protocol.ID{1}}
				if err := commit(db, fill); err != nil {
					t.Fatal(err)
				}
				err := db.Scan([]byte{spacePiece}, []byte{spacePiece + 1}, func(_, _ []byte) (bool, error) { pieces++; return true, nil })
				if pieces != wantPieces || err != nil {
					t.Errorf("there are %d pieces, want %d: %v", pieces, wantPieces, err)
				}
				s, err := (&disk{db: db, reads: make(chan struct{}, 1)}).readSlot(key)
				if err != nil {
					t.Fatal(err)
				}
				return s.latest
			}
			r := &Record{Key: Key{Caller: "a", ID: protocol.ID{1}}, State: Done, Expires: 1, Outcome: c.outcome}
			read := write(func(l *layout) { c.index(l, r) }, c.pieces)
			if !reflect.DeepEqual(read.Outcome, c.outcome) {
				t.Error("the reply has changed")
			}
			if left := write(func(l *layout) { l.remove(read) }, 0); left.State != Absent {
				t.Errorf("the record is %v after its removal", left.State)
			}
		})
	}
}
