package transport

import (
	"errors"
	"io"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	mss "github.com/multiformats/go-multistream"

	"github.com/wilco-p2p/wilco/protocol"
)

// openControl opens the control stream (L1), and reads it.
func (l *Link) openControl() {
	s, err := l.conn.OpenStream(l.ctx)
	if err != nil {
		l.Close(lost(err))
		return
	}
	// HELLO leaves with the proposal of the protocol, which saves a round trip.
	l.serveControl(s, mss.NewMSSelect(s, protocol.Name))
}

// serveControl reads the control stream s through rw until the link ends.
func (l *Link) serveControl(s network.MuxedStream, rw io.ReadWriter) {
	if s, ok := s.(interface{ SetPriority(int8, bool) }); ok {
		s.SetPriority(0, true) // On QUIC it then overtakes the bulk streams.
	}
	l.announce()
	l.tasks.Go(func() { l.writeControl(s, rw) })
	if err := newReader(l, rw).run(); err != nil {
		l.Close(err)
		return
	}
	l.Close(errorf(protocol.Unreachable, "the peer closed the link"))
	_ = l.conn.Close() // Even if we were closing too: the peer waits for this.
}

func (l *Link) acceptStreams() {
	defer close(l.hungUp)
	for {
		s, err := l.conn.AcceptStream()
		if err != nil {
			// The control stream's reader may yet find a better reason, in a GOAWAY.
			if !l.hasControl.Load() {
				l.Close(lost(err))
			}
			return
		}
		if l.streams.Load() >= maxStrangerStreams && l.isStranger() {
			_ = s.Reset()
			continue
		}
		l.streams.Add(1)
		l.tasks.Go(func() {
			defer l.streams.Add(-1)
			l.serveStream(s)
		})
	}
}

// serveStream serves a stream that the peer opened. One for another protocol,
// such as libp2p's identify, is declined and does the link no harm.
func (l *Link) serveStream(s network.MuxedStream) {
	_ = s.SetDeadline(time.Now().Add(acceptTimeout))
	if _, _, err := l.host.protocols.Negotiate(s); err != nil {
		_ = s.Reset()
		return
	}
	_ = s.SetDeadline(time.Time{})
	if l.hasControl.CompareAndSwap(false, true) {
		l.serveControl(s, s)
		return
	}
	select {
	case <-l.ready: // A bulk stream can overtake the HELLO.
	case <-l.Done(): // The reader then only discards.
	}
	if err := newReader(l, s).run(); err != nil {
		l.Close(err)
		return
	}
	_ = s.Close()
}

// streamError says what the failure of a stream means for its link.
func streamError(err error) error {
	if errors.Is(err, mss.ErrNotSupported[string]{}) {
		return errorf(protocol.Violation, "the peer does not speak %s", protocol.Name)
	}
	return lost(err)
}
