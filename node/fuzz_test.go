package node

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"
	"unicode"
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

// Whatever a peer writes in the mark, the reply stays marked (spec §6).
func FuzzDegradedMark(f *testing.F) {
	f.Add("cached", "busy", "1500", "\x1b[2J")
	f.Add("", "\a", "9223372036854775807", "")
	f.Add("\u202e", "", "-1", "")
	f.Fuzz(func(t *testing.T, kind, cause, age, missing string) {
		const key = "wilco.degraded"
		d := DegradedOf(map[string]string{key: kind, key + ".cause": cause, key + ".age": age, key + ".missing": missing})
		if d.Kind == "" || d.Age < 0 || strings.ContainsFunc(d.String(), func(r rune) bool { return !unicode.IsGraphic(r) }) {
			t.Errorf("the mark is %#v, and reads %q", d, d.String())
		}
	})
}
