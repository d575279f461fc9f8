package transport

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	mss "github.com/multiformats/go-multistream"

	"github.com/wilco-p2p/wilco/protocol"
)

// Config describes a host. Identity and Handler are required.
type Config struct {
	Identity *Identity
	// Listen holds HOST:PORT, for QUIC and TCP on one port, or multiaddrs. With
	// none the host only dials: it accepts no links and binds only what its
	// dials need.
	Listen []string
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
	// Logger gets nothing if nil.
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
	config    Config
	book      *book
	sockets   sockets
	quic      *quicCarrier
	tcp       *tcpCarrier
	listeners []io.Closer
	protocols *mss.MultistreamMuxer[string]
	batches   sync.Pool // of *bytes.Buffer, so that an idle link holds none

	ctx          context.Context // ends when Close begins
	cancel       context.CancelFunc
	tasks        sync.WaitGroup
	reconnecting atomic.Bool
	closeOnce    sync.Once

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
	config.MaxBody = cmp.Or(config.MaxBody, protocol.DefaultMaxBody)
	config.Grace = cmp.Or(config.Grace, protocol.DefaultGrace)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	if config.Network == nil {
		config.Network = system{}
	}
	h := &Host{
		config:    config,
		protocols: mss.NewMultistreamMuxer[string](),
		batches:   sync.Pool{New: func() any { return new(bytes.Buffer) }},
		table:     table{peers: map[PeerID]*peerLinks{}},
		dials:     map[PeerID]*dial{},
	}
	h.protocols.AddHandler(protocol.Name, nil)
	h.ctx, h.cancel = context.WithCancel(context.Background())
	if err := h.start(); err != nil {
		return nil, errors.Join(err, h.Close())
	}
	return h, nil
}

func (h *Host) start() (err error) {
	c := h.config
	if h.book, err = openBook(c.Book, c.ReadOnlyBook); err != nil {
		return err
	}
	h.tasks.Go(func() { h.book.keep(h.ctx, c.Logger) })
	if h.sockets, err = bindAll(h.ctx, c.Network, c.Listen); err != nil {
		return err
	}
	if h.quic, err = newQUICCarrier(c.Identity, c.Network, h.sockets.udp); err != nil {
		return err
	}
	if h.tcp, err = newTCPCarrier(c.Identity, c.Network); err != nil {
		return err
	}
	return h.listen()
}

// ID is the host's own peer ID.
func (h *Host) ID() PeerID { return h.config.Identity.ID() }

// Close gives the peers up to 2 s to read what is queued for them, closes every
// link and socket, and waits for the host's goroutines. It must not be called
// from a Handler or a Receiver. It fails only if the book cannot be saved.
func (h *Host) Close() (err error) {
	h.closeOnce.Do(func() {
		h.mu.Lock()
		h.closed = true
		links := h.all()
		h.mu.Unlock()
		h.cancel()
		for _, l := range links {
			l.end(errHostClosed(), nil, flushLinger)
		}
		for _, listener := range h.listeners {
			_ = listener.Close()
		}
		h.tasks.Wait()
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
