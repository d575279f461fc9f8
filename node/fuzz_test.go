package node

import (
	"strings"
	"testing"
	"unicode"
)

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
