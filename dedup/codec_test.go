package dedup_test

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/dedup/deduptest"
	"github.com/wilco-p2p/wilco/protocol"
)

func encode(t testing.TB, rec *dedup.Record) []byte {
	var buf bytes.Buffer
	deduptest.Check(t, rec.Encode(&buf))
	return buf.Bytes()
}

func sampleRecord() *dedup.Record {
	return &dedup.Record{
		Op: "pay", Fingerprint: protocol.Fingerprint{1}, MetaFingerprint: protocol.Fingerprint{2}, Kind: protocol.KindSend, Idempotent: true, Transactional: true,
		State: dedup.Done, Started: time.Unix(1e9, 1), Fence: 1 << 63, Expires: 99,
		Outcome: dedup.Outcome{
			Fault: protocol.Faultf(protocol.Failed, protocol.RanYes, "no"), Body: []byte("body"), Meta: protocol.Meta{"k": "\xff"},
			Run: 1, First: 2, Chunks: [][]byte{{3}}, Queued: 4, Worked: 5,
		},
	}
}

func TestARecordWithTheMostChunksIsReadBackWhole(t *testing.T) {
	rec := sampleRecord()
	rec.Outcome.Chunks = bytes.Split(make([]byte, protocol.MaxKeptChunks), nil)
	got, err := dedup.Decode(rec.Key, encode(t, rec))
	deduptest.Check(t, err)
	deduptest.Equal(t, got.Size(), rec.Size())
}

func TestATruncatedOrNewerRecordIsRefused(t *testing.T) {
	data := encode(t, sampleRecord())
	rec, err := dedup.Decode(dedup.Key{}, data)
	deduptest.Check(t, err)
	deduptest.Equal(t, rec, sampleRecord())
	for n := range data {
		if _, err := dedup.Decode(dedup.Key{}, data[:n]); err == nil {
			t.Errorf("decoded the first %d bytes of %d", n, len(data))
		}
	}
	newer := []byte{0xa2, 0, 2, 1, 0x61, 'x'} // {0: 2, 1: "x"}
	if _, err := dedup.Decode(dedup.Key{}, newer); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("got %v; want an error that names format 2", err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(encode(f, sampleRecord()))
	f.Add(encode(f, &dedup.Record{State: dedup.Running}))
	f.Fuzz(func(t *testing.T, data []byte) {
		rec, err := dedup.Decode(dedup.Key{}, data)
		if err != nil {
			return
		}
		again, err := dedup.Decode(rec.Key, encode(t, rec))
		deduptest.Check(t, err)
		deduptest.Equal(t, []any{again.State, again.Fence, again.Expires, again.Size()}, []any{rec.State, rec.Fence, rec.Expires, rec.Size()})
		deduptest.Equal(t, rec.Answer() == nil, rec.State == dedup.Running)
	})
}
