package safe

import (
	"io"
	"strings"
	"unicode/utf8"
)

// Writer is Text for a stream, whose lines and tabs it keeps.
type Writer struct {
	w    io.Writer
	held []byte // the start of a character, or a CR that a LF may follow
}

// NewWriter returns a Writer to w. Flush must follow the last Write.
func NewWriter(w io.Writer) *Writer { return &Writer{w: w} }

func (s *Writer) Write(p []byte) (int, error) {
	s.held = append(s.held, p...)
	whole := len(s.held)
	for i := max(whole-utf8.UTFMax+1, 0); i < whole; i++ {
		if rest := s.held[i:]; !utf8.FullRune(rest) || string(rest) == "\r" {
			whole = i
		}
	}
	return len(p), s.release(whole)
}

// Flush writes what was held back.
func (s *Writer) Flush() error { return s.release(len(s.held)) }

func (s *Writer) release(n int) error {
	var b strings.Builder
	for rest := strings.ReplaceAll(string(s.held[:n]), "\r\n", "\n"); rest != ""; {
		i := strings.IndexAny(rest, "\n\t")
		if i < 0 {
			b.WriteString(Text(rest))
			break
		}
		b.WriteString(Text(rest[:i]) + rest[i:i+1])
		rest = rest[i+1:]
	}
	s.held = append(s.held[:0], s.held[n:]...)
	_, err := io.WriteString(s.w, b.String())
	return err
}
