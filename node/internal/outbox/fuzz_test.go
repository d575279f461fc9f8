package outbox

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/protocol"
)

// An entry that is read and written again is the same, and in the same indexes.
func FuzzEntry(f *testing.F) {
	now := time.Unix(1_800_000_000, 1)
	queued := Entry{
		Lane: Lane{"peer", "op"}, Kind: protocol.KindSend, Meta: protocol.Meta{"a": "b"}, Created: now, Deadline: now.Add(time.Hour),
		Size: 3, Seq: 7, Progress: Progress{Ledger: protocol.ID{1}, Attempts: 1, Ran: protocol.RanUnknown, Open: true},
	}
	done, failed := queued, queued
	done.Succeed(now, nil, protocol.Meta{"c": "d"})
	failed.Abandon(now, protocol.Interrupted, "cut short")
	write := func(t testing.TB, e *Entry) []byte {
		value, err := encoder.Marshal(e)
		if err != nil {
			t.Fatalf("%+v: %v", e, err)
		}
		return value
	}
	for _, e := range []*Entry{&queued, &done, &failed} {
		f.Add(write(f, e))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		var first, second Entry
		if decoder.Unmarshal(value, &first) != nil {
			return
		}
		// CBOR can hold years that no clock reads, and that RFC 3339 cannot write.
		if slices.ContainsFunc([]time.Time{first.Created, first.Deadline, first.Ended, first.Due}, func(t time.Time) bool {
			return t.UTC().Year() < 0 || t.UTC().Year() > 9999
		}) {
			return
		}
		written := write(t, &first)
		err := decoder.Unmarshal(written, &second)
		before, after := first.indexKeys(), second.indexKeys()
		if err != nil || !bytes.Equal(write(t, &second), written) || !slices.EqualFunc(before[:], after[:], bytes.Equal) {
			t.Fatalf("%+v came back as %+v, %v", first, second, err)
		}
		late := second.Deadline.Add(Leeway)
		if second.age(late); second.Exists() && !late.IsZero() && !second.Over() {
			t.Errorf("%+v is under way past its deadline", second)
		}
	})
}
