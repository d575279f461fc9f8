package transport

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/sec"
	libp2p "github.com/libp2p/go-libp2p/core/transport"
	"github.com/libp2p/go-libp2p/p2p/muxer/yamux"
	"github.com/libp2p/go-libp2p/p2p/net/upgrader"
	libp2ptls "github.com/libp2p/go-libp2p/p2p/security/tls"
	manet "github.com/multiformats/go-multiaddr/net"
)

// tcpCarrier makes libp2p connections out of TLS and yamux, on TCP or on a
// relay's circuit.
type tcpCarrier struct {
	upgrader libp2p.Upgrader
	// handshakes are the inbound ones under way. A new one ends the oldest when
	// there are too many, so idle sockets cannot keep anyone out.
	handshakes *lru.Cache[net.Conn, context.CancelFunc]
	buffers    *sync.Pool
}

func newTCPCarrier(identity *Identity, buffers *sync.Pool) (*tcpCarrier, error) {
	muxers := []upgrader.StreamMuxer{{ID: yamux.ID, Muxer: newMuxer()}}
	security, err := libp2ptls.New(libp2ptls.ID, identity.key, muxers)
	if err != nil {
		return nil, err
	}
	up, err := upgrader.New([]sec.SecureTransport{security}, muxers, nil, nil, nil)
	if err != nil {
		return nil, err
	}
	handshakes, err := lru.NewWithEvict(maxTCPHandshakes, func(_ net.Conn, cancel context.CancelFunc) { cancel() })
	return &tcpCarrier{up, handshakes, buffers}, err
}

func newMuxer() *yamux.Transport {
	muxer := *yamux.DefaultTransport
	// On a slow path yamux's pings and writes wait behind a large body, and it
	// would give up on a healthy peer. The link is the only judge of that.
	muxer.EnableKeepAlive = false
	muxer.ConnectionWriteTimeout = 24 * time.Hour
	// A stream sees none of a message until all of it is there.
	muxer.MaxMessageSize = tlsRecord
	muxer.MaxIncomingStreams = maxTCPStreams
	return &muxer
}

// upgraded is a connection with TLS and yamux.
type upgraded struct {
	conn
	rtt time.Duration // as the handshake showed it
}

// dial authenticates an outbound connection.
func (t *tcpCarrier) dial(ctx context.Context, raw net.Conn, id PeerID) (conn, error) {
	c, err := t.upgrade(ctx, raw, network.DirOutbound, id)
	if err != nil {
		return nil, err
	}
	return c, nil
}

// accept authenticates an inbound connection.
func (t *tcpCarrier) accept(ctx context.Context, raw net.Conn) (upgraded, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	t.handshakes.Add(raw, cancel)
	defer t.handshakes.Remove(raw)
	return t.upgrade(ctx, raw, network.DirInbound, "")
}

func (t *tcpCarrier) upgrade(ctx context.Context, raw net.Conn, dir network.Direction, id PeerID) (upgraded, error) {
	if _, ok := raw.(*net.TCPConn); ok {
		raw = newGatherer(raw, t.buffers)
	}
	wrapped, ok := raw.(manet.Conn) // A circuit is one already.
	if !ok {
		var err error
		if wrapped, err = manet.WrapNetConn(raw); err != nil {
			return upgraded{}, errors.Join(err, raw.Close())
		}
	}
	begun := time.Now()
	c, err := t.upgrader.Upgrade(ctx, nil, wrapped, dir, id, new(connScope))
	return upgraded{c, time.Since(begun) / upgradeTrips}, err
}
