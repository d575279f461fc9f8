package transport

import (
	"context"
	"errors"
	"net"
	"time"

	libp2p "github.com/libp2p/go-libp2p/core/transport"
)

// listen starts to accept on the host's sockets.
func (h *Host) listen() error {
	for _, socket := range h.sockets.udp {
		listener, err := h.quic.listen(socket)
		if err != nil {
			return err
		}
		h.listeners = append(h.listeners, listener)
		h.tasks.Go(func() { h.acceptQUIC(listener) })
	}
	for _, listener := range h.sockets.tcp {
		h.listeners = append(h.listeners, listener)
		h.tasks.Go(func() { h.acceptTCP(listener) })
	}
	return nil
}

func (h *Host) acceptQUIC(listener libp2p.Listener) {
	for {
		c, err := listener.Accept()
		if err != nil {
			return
		}
		// libp2p drops connections when 16 wait here, so nothing here may be slow.
		h.tasks.Go(func() { h.open(c, nil) })
	}
}

func (h *Host) acceptTCP(listener net.Listener) {
	for {
		raw, err := listener.Accept()
		if err != nil { // Some errors, such as a lack of file descriptors, are temporary.
			if errors.Is(err, net.ErrClosed) || !sleep(h.ctx, acceptPause) {
				return
			}
			continue
		}
		h.tasks.Go(func() {
			if c, err := h.tcp.accept(h.ctx, raw); err == nil {
				h.open(c, nil)
			}
		})
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// signal wakes the reader of a channel that has room for one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
