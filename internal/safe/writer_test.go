package safe

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
)

func TestWriterEscapesTheSameWhereverTheStreamIsCut(t *testing.T) {
	const in, want = "é世🙂\ttab\r\n\x1b[2J\u009b\rend\r", "é世🙂\ttab\n\\x1b[2J\\u009b\\rend\\r"
	for cut := range len(in) {
		var out strings.Builder
		w := NewWriter(&out)
		for _, piece := range []string{in[:cut], in[cut:]} {
			if _, err := w.Write([]byte(piece)); err != nil {
				t.Fatal(err)
			}
		}
		if err := w.Flush(); err != nil || out.String() != want {
			t.Errorf("cut at %d: %q, %v", cut, out.String(), err)
		}
	}
}

func TestJSONKeepsItsValueAndCannotActOnATerminal(t *testing.T) {
	const value = "é\x1b\x7f\u009b\u202e\U000e0001"
	text, _ := json.Marshal(value)
	escaped := JSON(text)
	var back string
	if err := json.Unmarshal([]byte(escaped), &back); err != nil || back != value {
		t.Errorf("%s reads back as %q, %v", escaped, back, err)
	}
	if strings.ContainsFunc(escaped, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		t.Errorf("%q has a character that cannot be printed", escaped)
	}
}
