package receiver

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"testing"
)

func FuzzHandoff(f *testing.F) {
	f.Add([]byte(`{"node":"a","caller":"b","id":"00112233445566778899aabbccddeeff","deadline":"2027-01-01T00:00:00.5Z","hops":3,"path":[1],"token":2,"traceparent":"00"}`))
	f.Fuzz(func(t *testing.T, fields []byte) {
		read := func(fields []byte) (handoff, error) {
			return parseHandoff(" " + handoffPrefix + base64.RawURLEncoding.EncodeToString(fields) + "\r\n")
		}
		first, err := read(fields)
		if err != nil {
			return
		}
		first.Deadline = first.Deadline.UTC()
		written, err := json.Marshal(first)
		if err != nil {
			return // its year is one that no node would write
		}
		second, err := read(written)
		if again, _ := json.Marshal(second); err != nil || first.ID.IsZero() || first.Hops == 0 || !bytes.Equal(written, again) {
			t.Errorf("%s came back as %s, %v", written, again, err)
		}
	})
}
