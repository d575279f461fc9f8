package transport

import (
	"bufio"
	"errors"
	"io"

	"github.com/wilco-p2p/wilco/protocol"
)

// reader turns one stream into frames. It belongs to one goroutine.
type reader struct {
	link     *Link
	stream   io.Reader
	buffer   *bufio.Reader // over the reader's own Read
	midFrame bool
	body     Body
}

func newReader(l *Link, stream io.Reader) *reader {
	r := &reader{link: l, stream: stream}
	r.buffer = bufio.NewReaderSize(r, readBuffer)
	return r
}

// Read fills the buffer. Liveness is noted here: once for a batch of frames, and
// for every piece of a long one. It returns io.EOF only between frames.
func (r *reader) Read(p []byte) (int, error) {
	l := r.link
	n, err := r.stream.Read(p)
	if n > 0 {
		l.noteRead(r.midFrame)
		l.pace(min(n/strangerTokenBytes, strangerBurst))
		return n, nil // A stream repeats its error.
	}
	switch {
	case err == nil:
		return 0, nil
	case err != io.EOF || l.conn.IsClosed(): // yamux wraps, and may pass on, the EOF of a lost connection.
		return 0, streamError(err)
	case r.midFrame:
		return 0, errorf(protocol.Violation, "a stream ended in the middle of a frame")
	}
	return 0, io.EOF
}

// run delivers frames until the stream ends between two, or the link must close.
func (r *reader) run() error {
	for {
		r.midFrame = false
		if _, err := r.buffer.Peek(1); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		r.midFrame = true
		if err := r.next(); err != nil {
			return err
		}
	}
}

func (r *reader) next() error {
	l := r.link
	l.pace(1)
	raw, err := r.take(protocol.PrefixSize)
	if err != nil {
		return err
	}
	prefix, err := protocol.ParsePrefix([protocol.PrefixSize]byte(raw), l.host.config.MaxBody)
	if err != nil {
		return err
	}
	if l.Hello() == nil && prefix.Type != protocol.TypeHello && prefix.Type != protocol.TypeGoAway {
		return errorf(protocol.Violation, "the first frame was %v, not HELLO", prefix.Type)
	}
	f := protocol.New(prefix.Type)
	if f == nil {
		_, err := r.buffer.Discard(prefix.Header + prefix.Body)
		return err
	}
	if raw, err = r.take(prefix.Header); err != nil {
		return err
	}
	if err := protocol.Decode(raw, f); err != nil {
		return err
	}
	r.body = Body{reader: r, length: prefix.Body}
	if err := r.deliver(f); err != nil {
		return err
	}
	return r.body.discard()
}

// take returns the next n bytes, which are valid until the next read.
func (r *reader) take(n int) ([]byte, error) {
	if n > r.buffer.Size() {
		b := make([]byte, n)
		_, err := io.ReadFull(r.buffer, b)
		return b, err
	}
	b, err := r.buffer.Peek(n)
	if err == nil {
		_, err = r.buffer.Discard(n)
	}
	return b, err
}

func (r *reader) deliver(f protocol.Frame) error {
	l := r.link
	if l.ctx.Err() != nil {
		return nil // The link has ended. Keep reading until the peer closes the stream.
	}
	if l.stranger.Load() && f.Type() != protocol.TypePong {
		l.active.set(l.now())
	}
	if !carriesBody(f) {
		// Act on no part of a frame that turns out to be cut short (F4).
		if err := r.body.discard(); err != nil {
			return err
		}
	}
	switch f := f.(type) {
	case *protocol.Hello:
		return l.onHello(f)
	case *protocol.Ping:
		l.onPing(f)
		return nil
	case *protocol.Pong:
		l.onPong(f)
		return nil
	case *protocol.GoAway:
		if !l.onGoAway(f) {
			return nil
		}
	}
	l.noteFrame()
	l.receiver.Receive(f, &r.body)
	return nil
}

// onGoAway reports whether to pass the frame on to the receiver.
func (l *Link) onGoAway(f *protocol.GoAway) bool {
	if f.Code == protocol.Draining {
		l.draining.Store(true)
		return l.Hello() != nil
	}
	code, broken := violationOf(f.Code)
	if !broken {
		code = protocol.Unreachable
	}
	l.end(errorf(code, "the peer closed the link (%s): %q", f.Code, protocol.Clip(f.Message)), nil, 0)
	return false
}

func carriesBody(f protocol.Frame) bool {
	t := f.Type()
	return t == protocol.TypeRequest || t == protocol.TypeChunk || t == protocol.TypeResult
}
