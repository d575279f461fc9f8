package transport

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/wilco-p2p/wilco/protocol"
)

// Config describes a host. Identity and Handler are required.
type Config struct {
	Identity *Identity
	// Listen holds HOST:PORT, for QUIC and TCP on one port, or multiaddrs. With
	// none the host only dials: it accepts no links and binds only what its
	// dials need.
	Listen []string
	// Announce holds HOST:PORT or multiaddrs at which peers can reach the host
	// although it cannot see them, such as a cloud machine's public address.
	Announce []string
	// Connect are peers to which the host keeps a link, redialling for ever.
	Connect []Address
	// Via are relays. The host looks for peers behind them and, if it serves,
	// stays reachable there.
	Via []Address
	// StayRelayed keeps a relayed link from being replaced by a direct one.
	StayRelayed bool
	// Relay makes the host a relay between peers whose HELLO says Trusted.
	Relay bool
	// LAN looks for peers by mDNS, and lets them find a host that listens. It
	// always uses the real network.
	LAN bool
	// Book is the file of the address book. Without one it is kept in memory.
	Book string
	// ReadOnlyBook is for a process that does not hold the node's directory.
	ReadOnlyBook bool
	// Network is the real one if nil.
	Network Network
	Handler Handler
	// MaxBody is the longest body that a link takes in, and Grace how long a
	// stamp stays fresh. Zero means the protocol's default.
	MaxBody int
	Grace   time.Duration
	// DeadAfter is the least silence after which a held link is closed (1.8 s if
	// zero), and DialTimeout the least time that Link waits for an answer (3 s if
	// zero). Both grow to fit a slow path.
	DeadAfter, DialTimeout time.Duration
	// Logger may be nil, and then nothing is logged.
	Logger *slog.Logger
}

// Handler is the node above a host. Its methods are called concurrently, from
// the moment Start is called, and must not block or call Announce.
type Handler interface {
	// Trusted reports whether the peer has a grant, or is one that we call or
	// have saved. Any other is a stranger, unless we dialled it or Host.Link
	// returned its link. Strangers' links are few, slow and short-lived.
	Trusted(PeerID) bool
	// Hello returns a new HELLO for the peer. The host fills in Version, Stamp,
	// Liveness and Addrs.
	Hello(PeerID) *protocol.Hello
	// Linked is called once both HELLOs are through, before any other frame is
	// delivered and before Host.Link can return the link.
	Linked(*Link) Receiver
}

// Receiver takes what arrives on one link.
type Receiver interface {
	// Receive gets every frame but HELLO, PING, PONG and a GOAWAY that closes the
	// link, as soon as its header is decoded. It runs on the goroutine that reads
	// the stream, so calls for different streams overlap, and it must not block
	// except in body.Read. It owns f. A body that it leaves unread is discarded.
	Receive(f protocol.Frame, body *Body)
	// Closed is called once, after the last Receive has returned.
	Closed(err error)
}

// Host is one process's presence on the network.
type Host struct {
	config       Config
	started      time.Time
	instance     uint64 // tells this process from a restarted one
	book         *book
	history      *history
	sockets      sockets
	quic         *quicCarrier
	tcp          *tcpCarrier
	listeners    []io.Closer
	announced    []endpoint
	via          []endpoint    // the endpoints of the relays in config.Via
	behindRelays bool          // the host holds reservations at those relays, so peers can dial it there
	relay        *relayService // nil unless config.Relay
	lan          *lan          // nil unless config.LAN
	batches      sync.Pool     // of *bytes.Buffer, so that an idle link holds none

	ctx       context.Context // ends when Close begins
	cancel    context.CancelFunc
	tasks     sync.WaitGroup
	reconnect chan struct{}
	observing chan struct{} // held while asking a relay where it sees us
	closeOnce sync.Once

	mu sync.RWMutex
	table
	dials  map[PeerID]*dial
	closed bool
}

// Start binds the addresses of config.Listen and accepts links on them.
func Start(config Config) (*Host, error) {
	if config.Identity == nil || config.Handler == nil {
		return nil, errors.New("a host needs an identity and a handler")
	}
	if config.MaxBody < 0 || config.Grace < 0 {
		return nil, fmt.Errorf("the body limit (%d) and the grace (%v) cannot be negative", config.MaxBody, config.Grace)
	}
	config.DeadAfter = cmp.Or(config.DeadAfter, protocol.DefaultDeadAfter)
	config.DialTimeout = cmp.Or(config.DialTimeout, defaultDialTimeout)
	if err := errors.Join(CheckDeadAfter(config.DeadAfter), CheckDialTimeout(config.DialTimeout)); err != nil {
		return nil, &codedError{protocol.BadRequest, err}
	}
	config.MaxBody = cmp.Or(config.MaxBody, protocol.DefaultMaxBody)
	config.Grace = cmp.Or(config.Grace, protocol.DefaultGrace)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	if config.Network == nil {
		config.Network = system{}
	}
	h := &Host{
		config:    config,
		started:   time.Now(),
		instance:  1 + uint64(rand.Uint32()),
		history:   newHistory(),
		reconnect: make(chan struct{}, 1),
		observing: make(chan struct{}, 1),
		batches:   sync.Pool{New: func() any { return new(bytes.Buffer) }},
		table:     table{peers: map[PeerID]*peerLinks{}},
		dials:     map[PeerID]*dial{},
	}
	h.ctx, h.cancel = context.WithCancel(context.Background())
	if err := h.start(); err != nil {
		return nil, errors.Join(err, h.Close())
	}
	return h, nil
}

// CheckDeadAfter reports why d cannot be Config.DeadAfter. Zero is the default.
func CheckDeadAfter(d time.Duration) error {
	return checkLimit("the silence after which a peer counts as dead", d, maxDeadAfter)
}

// CheckDialTimeout reports why d cannot be Config.DialTimeout. Zero is the default.
func CheckDialTimeout(d time.Duration) error {
	return checkLimit("the dial timeout", d, handshakeTimeout)
}

func checkLimit(what string, d, most time.Duration) error {
	if d != 0 && (d < minLimit || d > most) {
		return fmt.Errorf("%s must be from %v to %v, not %v", what, minLimit, most, d)
	}
	return nil
}

func (h *Host) start() (err error) {
	c := h.config
	if err := h.loadAddresses(); err != nil {
		return &codedError{protocol.BadRequest, err}
	}
	h.book, err = openBook(c.Book, c.ReadOnlyBook)
	if err != nil {
		return err
	}
	h.tasks.Go(func() { h.book.keep(h.ctx, c.Logger) })
	h.sockets, err = bindAll(h.ctx, c.Network, c.Listen)
	if err != nil {
		return err
	}
	h.quic, err = newQUICCarrier(c.Identity, c.Network, h.sockets.udp, c.DialTimeout)
	if err != nil {
		return err
	}
	h.tcp, err = newTCPCarrier(c.Identity, &h.batches)
	if err != nil {
		return err
	}
	if c.Relay {
		h.relay, err = newRelayService(h)
		if err != nil {
			return err
		}
	}
	if c.LAN {
		h.lan = newLAN(h)
		h.lan.restart()
	}
	if err := h.listen(); err != nil {
		return err
	}
	h.startMaintenance()
	return nil
}

// ID is the host's own peer ID.
func (h *Host) ID() PeerID { return h.config.Identity.ID() }

// Close gives the peers 2 s or two round trips to read what is queued for them, closes every
// link and socket, and waits for the host's goroutines. It must not be called
// from a Handler or a Receiver. It fails only if the book cannot be saved.
func (h *Host) Close() (err error) {
	h.closeOnce.Do(func() {
		h.mu.Lock()
		h.closed = true
		links := h.all()
		h.mu.Unlock()
		h.cancel()
		closeLinks(links)
		for _, listener := range h.listeners {
			_ = listener.Close()
		}
		h.tasks.Wait()
		if h.lan != nil {
			h.lan.stop()
		}
		if h.relay != nil {
			_ = h.relay.Close() // It never fails.
		}
		if h.quic != nil {
			h.quic.close()
		}
		h.sockets.close()
		if h.book != nil {
			err = h.book.save()
		}
	})
	return err
}

// closeLinks ends relayed links first, since their last frames need the others.
func closeLinks(links []*Link) {
	relayed := slices.DeleteFunc(slices.Clone(links), func(l *Link) bool { return !l.Relayed() })
	for _, l := range relayed {
		l.end(errHostClosed(), nil, flushLinger)
	}
	for _, l := range relayed {
		<-l.hungUp
	}
	for _, l := range links {
		l.end(errHostClosed(), nil, flushLinger)
	}
}
