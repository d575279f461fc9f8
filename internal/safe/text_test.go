package safe

import "testing"

func TestTextEscapesWhatATerminalWouldObey(t *testing.T) {
	for in, want := range map[string]string{
		"plain «text» 世界":    "plain «text» 世界",
		"\x1b[2Jwiped":       `\x1b[2Jwiped`,
		"two\r\nlines":       `two\r\nlines`,
		"\u009b31m \u202eab": `\u009b31m \u202eab`,
		"bad \x9b byte":      "bad \uFFFD byte",
	} {
		if got := Text(in); got != want {
			t.Errorf("Text(%q) = %q, want %q", in, got, want)
		}
	}
}
