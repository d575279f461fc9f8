package transport

import (
	"errors"
	"io"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/proto"
	"github.com/libp2p/go-libp2p/p2p/protocol/holepunch"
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

// services are the protocols of libp2p's that the peer may speak on this link.
func (l *Link) services() map[string]network.StreamHandler {
	h := l.host
	switch {
	case l.Relayed() && !h.config.StayRelayed && !l.isStranger():
		return map[string]network.StreamHandler{string(holepunch.Protocol): l.answerPunch}
	case l.Relayed():
		return nil
	}
	services := map[string]network.StreamHandler{}
	if h.relay != nil {
		services[proto.ProtoIDv2Hop] = l.serveHop
	}
	if h.isVia(l.peer) {
		services[proto.ProtoIDv2Stop] = l.acceptCircuit
	}
	return services
}

// serveStream serves a stream that the peer opened. One for another protocol,
// such as libp2p's identify, is declined and does the link no harm.
func (l *Link) serveStream(s network.MuxedStream) {
	services, protocols := l.services(), mss.NewMultistreamMuxer[string]()
	protocols.AddHandler(protocol.Name, nil)
	for name := range services {
		protocols.AddHandler(name, nil)
	}
	_ = s.SetDeadline(time.Now().Add(l.setupLimit()))
	name, _, err := protocols.Negotiate(s)
	if err != nil {
		_ = s.Reset()
		return
	}
	_ = s.SetDeadline(time.Time{})
	if serve := services[name]; serve != nil {
		serve(&facadeStream{MuxedStream: s, rw: s, link: l})
		return
	}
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
