package dedup

import (
	"bytes"
	"testing"

	"github.com/wilco-p2p/wilco/protocol"
)

func FuzzPage(f *testing.F) {
	encode := func(t testing.TB, entries []walEntry) []byte {
		var b bytes.Buffer
		if err := encodePage(&b, entries); err != nil {
			t.Fatal(err)
		}
		return b.Bytes()
	}
	key := Key{"caller", protocol.ID{1}}
	f.Add(encode(f, []walEntry{{key, &Record{State: Done, Outcome: Outcome{Body: []byte("body")}}}, {key: key}}))
	f.Fuzz(func(t *testing.T, page []byte) {
		entries, err := parsePage(page)
		if err != nil {
			return
		}
		again, err := parsePage(encode(t, entries))
		if err != nil || len(again) != len(entries) {
			t.Fatalf("%d notes came back as %d, and %v", len(entries), len(again), err)
		}
		for i, n := range entries {
			if a := again[i]; a.key != n.key || (a.record == nil) != (n.record == nil) || a.record != nil && a.record.Size() != n.record.Size() {
				t.Errorf("%+v came back as %+v", n, a)
			}
		}
	})
}
