package web

import (
	"bufio"
	"bytes"
	"io"
)

// maxPreamble is how far into an event stream its endpoint is looked for.
const maxPreamble = 16 << 10

// endpointReader rewrites the URL in the event `endpoint`, with which an MCP
// server that uses the older SSE transport begins its stream. It holds back only
// the lines of that event, and passes on all else as it arrives.
type endpointReader struct {
	in      *bufio.Reader
	rewrite func(string) string

	out       bytes.Buffer // is ready to be read
	line      []byte       // so far
	named     bool         // the event is an endpoint, so line is being held back
	remaining int          // how many more bytes to look at
	err       error
}

func newEndpointReader(stream io.Reader, rewrite func(string) string) *endpointReader {
	return &endpointReader{in: bufio.NewReader(stream), rewrite: rewrite, remaining: maxPreamble}
}

func (r *endpointReader) Read(p []byte) (int, error) {
	for r.remaining > 0 && (r.out.Len() == 0 || r.in.Buffered() > 0) {
		b, err := r.in.ReadByte()
		r.remaining, r.err = r.remaining-1, err
		if err == nil {
			r.take(b)
		}
		if err != nil || r.remaining == 0 {
			r.stop()
		}
	}
	switch {
	case r.out.Len() > 0:
		return r.out.Read(p)
	case r.err != nil:
		return 0, r.err
	}
	return r.in.Read(p)
}

func (r *endpointReader) take(b byte) {
	r.line = append(r.line, b)
	if !r.named {
		r.out.WriteByte(b)
	}
	if b != '\n' && b != '\r' {
		return
	}
	field, value, _ := bytes.Cut(bytes.TrimPrefix(r.line[:len(r.line)-1], []byte("\uFEFF")), []byte(":"))
	value = bytes.TrimPrefix(value, []byte(" "))
	isData, isEvent := string(field) == "data", string(field) == "event"
	switch {
	case r.named && isData:
		r.out.Write(r.line[:len(r.line)-1-len(value)])
		r.out.WriteString(r.rewrite(string(value)))
		r.out.WriteByte(b)
	case r.named:
		r.out.Write(r.line)
	}
	if isEvent {
		r.named = string(value) == "endpoint"
	}
	r.line = r.line[:0]
	if isData {
		r.stop()
	}
}

// stop passes on what was held back, and looks no further.
func (r *endpointReader) stop() {
	if r.named {
		r.out.Write(r.line)
	}
	r.line, r.remaining = nil, 0
}
