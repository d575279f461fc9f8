package transport

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	ma "github.com/multiformats/go-multiaddr"
	"github.com/quic-go/quic-go"
	"golang.org/x/time/rate"

	"github.com/wilco-p2p/wilco/protocol"
)

// conn is an authenticated connection that carries streams.
type conn interface {
	network.MuxedConn
	RemotePeer() PeerID
	LocalMultiaddr() ma.Multiaddr
	RemoteMultiaddr() ma.Multiaddr
	Scope() network.ConnScope
}

// Link is one connection to one process. Its methods may be called concurrently.
type Link struct {
	host    *Host
	conn    conn
	peer    PeerID
	remote  endpoint
	circuit *circuit   // conn, if the link is relayed
	dialled []endpoint // how we reached the peer; empty if it dialled us
	opened  time.Time

	alternatives []endpoint    // all that the dial had to choose from
	betterLink   chan struct{} // signals that a better link to the peer has come up

	ctx      context.Context // ends with the link
	cancel   context.CancelFunc
	tasks    sync.WaitGroup // every goroutine but run
	ready    chan struct{}  // closed once receiver is set and the link is published
	hungUp   chan struct{}  // closed when the connection is gone
	receiver Receiver
	removed  bool // from the host's table; Host.mu guards it

	hasControl atomic.Bool
	streams    atomic.Int32 // how many the peer has open
	hello      atomic.Pointer[protocol.Hello]
	draining   atomic.Bool

	wanted      atomic.Bool // we dialled it, or call over it
	stranger    atomic.Bool
	readLimiter *rate.Limiter

	announcing sync.Mutex
	announced  *protocol.Hello

	liveness

	mu      sync.Mutex
	err     error // once it is set nothing more is queued
	linger  time.Duration
	control batcher
	bulk    bulkPool
	flight  *flight // nil on QUIC
}

func newLink(h *Host, c conn, dialled []endpoint) *Link {
	l := &Link{
		host: h, conn: c, peer: c.RemotePeer(), dialled: dialled, opened: time.Now(),
		betterLink:  make(chan struct{}, 1),
		ready:       make(chan struct{}),
		hungUp:      make(chan struct{}),
		readLimiter: rate.NewLimiter(strangerRate, strangerBurst),
		liveness:    liveness{held: make(chan struct{}, 1), probeNow: make(chan struct{}, 1)},
		control:     batcher{backpressure: newBackpressure(minControlWindow), wake: make(chan struct{}, 1)},
		bulk:        bulkPool{backpressure: newBackpressure(bulkWindow)},
	}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	l.remote, _ = endpointOf(c.RemoteMultiaddr())
	l.circuit, _ = c.(*circuit)
	l.seedRTT()
	l.flight = l.newFlight()
	l.wanted.Store(len(dialled) > 0 || h.keeps(l.peer))
	l.hasControl.Store(len(dialled) > 0)
	return l
}

// Peer is the authenticated identity at the other end.
func (l *Link) Peer() PeerID { return l.peer }

// Hello is the peer's newest HELLO, which must not be changed.
func (l *Link) Hello() *protocol.Hello { return l.hello.Load() }

// Receiver is what Handler.Linked returned.
func (l *Link) Receiver() Receiver { return l.receiver }

// Relayed reports whether the link passes through a relay.
func (l *Link) Relayed() bool { return l.circuit != nil }

// Addr is the other end's address, such as "quic 192.0.2.1:4710", or its relay's.
func (l *Link) Addr() string { return l.whereNow().String() }

// whereNow is where the peer's packets come from. QUIC follows a dialler that moves.
func (l *Link) whereNow() endpoint {
	var qc *quic.Conn
	if l.conn.As(&qc) {
		return boundTo(qc.RemoteAddr())
	}
	return l.remote
}

// Draining reports whether the peer has said that it starts nothing new.
func (l *Link) Draining() bool { return l.draining.Load() }

// Done is closed when the link has ended. Host.Link no longer returns it then.
func (l *Link) Done() <-chan struct{} { return l.ctx.Done() }

// Err is nil while the link is open. Then it matches protocol.Violation or
// protocol.TooLarge if either side broke the wire format, and otherwise
// protocol.Unreachable.
func (l *Link) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

// Close ends the link without waiting, and what is queued may be lost. If err
// matches protocol.Violation or protocol.TooLarge the peer is told in a GOAWAY.
func (l *Link) Close(err error) {
	err = linkError(err)
	if code, broken := violationOf(err); broken {
		l.end(err, &protocol.GoAway{Code: code, Message: protocol.Clip(err.Error())}, goAwayLinger)
	} else {
		l.end(err, nil, 0)
	}
}

// end closes the link, unless it is closed. The peer gets linger to read what is
// queued, which ends with goAway unless that is nil.
func (l *Link) end(err error, goAway *protocol.GoAway, linger time.Duration) {
	l.host.remove(l)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return
	}
	if goAway != nil {
		_ = l.batch(goAway, nil) // A clipped message always fits.
	}
	if l.Hello() != nil {
		l.host.history.unlinked(l.peer, l.RTT())
	}
	l.err, l.linger = err, linger
	l.cancel()
	signal(l.control.wake)
}

func (l *Link) serves() bool { return !l.Hello().Ledger.IsZero() }

// now is the link's age, on the monotonic clock.
func (l *Link) now() time.Duration { return time.Since(l.opened) }

// run owns the link from its first stream to its last goroutine.
func (l *Link) run() {
	l.tasks.Go(l.acceptStreams)
	if len(l.dialled) > 0 {
		l.tasks.Go(l.openControl)
	}
	if l.awaitHello() {
		if l.upgradable() {
			l.tasks.Go(l.upgrade)
		}
		l.keepWatch()
	}
	<-l.Done()
	if l.linger > 0 && l.hasControl.Load() {
		l.awaitHangUp()
	}
	_ = l.conn.Close()
	l.tasks.Wait()
	l.host.config.Logger.Debug("link closed", "peer", l.peer, "addr", l.Addr(), "reason", l.err)
	if l.receiver != nil {
		l.receiver.Closed(l.err)
	}
}

// awaitHangUp waits for the peer to close the connection, which shows that it has
// read everything we wrote (L7).
func (l *Link) awaitHangUp() {
	for ended := l.now(); ; {
		select {
		case <-l.hungUp:
			return
		case <-time.After(max(l.linger, 2*l.RTT())):
		}
		// A link that was only replaced may hold a request that nobody will send again.
		// The peer sends PONGs for as long as it is reading that request (P4).
		flushing := errors.Is(l.err, errSuperseded) && l.now()-l.lastRead.get() < idleDeadAfter
		if !flushing || l.now()-ended > maxFlushTime || l.host.ctx.Err() != nil {
			return
		}
	}
}
