package conform

import (
	"bytes"
	"net"
	"sync/atomic"
	"time"

	"github.com/wilco-p2p/wilco/protocol"
)

// bufferedConn is a UDP socket less the methods with which quic-go would bypass WriteTo.
type bufferedConn interface {
	net.PacketConn
	SetReadBuffer(int) error
	SetWriteBuffer(int) error
}

// A laggingConn delays the packets that it sends, and so lengthens the round trip.
type laggingConn struct {
	bufferedConn
	lag *atomic.Int64
}

func (c laggingConn) WriteTo(packet []byte, to net.Addr) (int, error) {
	packet = bytes.Clone(packet)
	time.AfterFunc(time.Duration(c.lag.Load()), func() { _, _ = c.bufferedConn.WriteTo(packet, to) }) // UDP may lose it anyway.
	return len(packet), nil
}

// stall stops reading frames until resume, so that QUIC's flow control makes the
// testee's wait. Meanwhile it says that it is alive, as the end of a narrow path would (P4).
func (l *link) stall() {
	resumed := make(chan struct{})
	l.resumed.Store(&resumed)
	l.play.tasks.Go(func() {
		for tick := time.Tick(protocol.DefaultPingInterval); ; {
			select {
			case <-tick:
				l.answer(&protocol.Ping{})
			case <-resumed:
				return
			case <-l.play.ctx.Done():
				return
			}
		}
	})
}

func (l *link) resume() { close(*l.resumed.Load()) }

// awaitResume returns once the link is not stalled, or has closed.
func (l *link) awaitResume() {
	if resumed := l.resumed.Load(); resumed != nil {
		_ = l.await(l.play.ctx, *resumed) // The next read fails too.
	}
}
