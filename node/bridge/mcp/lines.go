package mcp

import (
	"bytes"
	"fmt"
)

// lines is a writer that passes on whole lines, as many at a time as it has.
// What emit is given is its own.
type lines struct {
	emit    func([]byte) error
	partial []byte
}

func (l *lines) Write(p []byte) (int, error) {
	first, whole := bytes.IndexByte(p, '\n'), bytes.LastIndexByte(p, '\n')+1
	if first < 0 {
		first = len(p)
	}
	if len(l.partial)+first > MaxMessage {
		return 0, fmt.Errorf("an MCP message is over the limit of %d bytes", MaxMessage)
	}
	l.partial = append(l.partial, p[:whole]...)
	if whole > 0 {
		if err := l.flush(); err != nil {
			return 0, err
		}
	}
	l.partial = append(l.partial, p[whole:]...)
	return len(p), nil
}

// flush passes on a last line that has no end.
func (l *lines) flush() error {
	batch := l.partial
	l.partial = nil
	if len(batch) == 0 {
		return nil
	}
	return l.emit(batch)
}
