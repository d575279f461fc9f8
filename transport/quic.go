package transport

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"

	libp2p "github.com/libp2p/go-libp2p/core/transport"
	libp2pquic "github.com/libp2p/go-libp2p/p2p/transport/quic"
	"github.com/libp2p/go-libp2p/p2p/transport/quicreuse"
	ma "github.com/multiformats/go-multiaddr"
)

// quicCarrier makes QUIC connections. It dials from a listening socket where it
// can, so that the peer sees an address at which it can dial back.
type quicCarrier struct {
	network Network
	// handshakeIdle is how long a dial goes on without an answer.
	handshakeIdle time.Duration
	sockets       []net.PacketConn // where we listen
	// libp2p binds the wildcard address to dial when it has no listener that
	// fits. Such dials to this machine go through near, which binds loopback.
	main, near libp2p.Transport
	managers   []*quicreuse.ConnManager
}

func newQUICCarrier(identity *Identity, network Network, sockets []net.PacketConn, dialTimeout time.Duration) (*quicCarrier, error) {
	q := &quicCarrier{network: network, sockets: sockets, handshakeIdle: 2 * max(dialTimeout, defaultDialTimeout)}
	var mainErr, nearErr error
	q.main, mainErr = q.newTransport(identity, q.bind)
	q.near, nearErr = q.newTransport(identity, q.bindLoopback)
	if err := errors.Join(mainErr, nearErr); err != nil {
		q.close()
		return nil, err
	}
	return q, nil
}

func (q *quicCarrier) newTransport(identity *Identity, bind func(string, *net.UDPAddr) (net.PacketConn, error)) (libp2p.Transport, error) {
	// With a reset key that survives a restart, the new process can tell a peer
	// at its first packet that the old connection is gone.
	resetKey, resetErr := identity.derive("wilco/1 stateless reset")
	tokenKey, tokenErr := identity.derive("wilco/1 address token")
	if err := errors.Join(resetErr, tokenErr); err != nil {
		return nil, err
	}
	manager, err := quicreuse.NewConnManager(resetKey, tokenKey,
		quicreuse.OverrideListenUDP(bind),
		quicreuse.OverrideSourceIPSelector(func() (quicreuse.SourceIPSelector, error) { return q, nil }))
	if err != nil {
		return nil, err
	}
	manager.ClientConfig().HandshakeIdleTimeout = q.handshakeIdle
	q.managers = append(q.managers, manager)
	return libp2pquic.NewTransport(identity.key, manager, nil, nil, new(resourceManager))
}

// bind hands libp2p a socket that is already listening, or a new one to dial from.
func (q *quicCarrier) bind(_ string, local *net.UDPAddr) (net.PacketConn, error) {
	want := addrPortOf(local)
	if i := slices.IndexFunc(q.sockets, func(s net.PacketConn) bool { return addrPortOf(s.LocalAddr()) == want }); i >= 0 {
		return q.sockets[i], nil
	}
	return q.network.ListenUDP(want)
}

func (q *quicCarrier) bindLoopback(network string, _ *net.UDPAddr) (net.PacketConn, error) {
	if network == "udp6" {
		return q.network.ListenUDP(netip.AddrPortFrom(netip.IPv6Loopback(), 0))
	}
	return q.network.ListenUDP(netip.MustParseAddrPort("127.0.0.1:0"))
}

// loopbackSource finds a listening socket that can send to a loopback address.
func (q *quicCarrier) loopbackSource(remote netip.Addr) (netip.Addr, bool) {
	for _, s := range q.sockets {
		ip := addrPortOf(s.LocalAddr()).Addr()
		if ip.Is4() == remote.Is4() && (ip.IsLoopback() || ip.IsUnspecified()) {
			return ip, true
		}
	}
	return netip.Addr{}, false
}

// PreferredSourceIPForDestination implements quicreuse.SourceIPSelector.
func (q *quicCarrier) PreferredSourceIPForDestination(dst *net.UDPAddr) (net.IP, error) {
	remote := addrPortOf(dst)
	if ip, ok := q.loopbackSource(remote.Addr()); ok && remote.Addr().IsLoopback() {
		return ip.AsSlice(), nil
	}
	ip, err := q.network.Source(remote)
	return ip.AsSlice(), err
}

func (q *quicCarrier) listen(socket net.PacketConn) (libp2p.Listener, error) {
	local, err := ma.NewMultiaddr(boundTo(socket.LocalAddr()).multiaddr())
	if err != nil {
		return nil, err
	}
	return q.main.Listen(local)
}

func (q *quicCarrier) dial(ctx context.Context, e endpoint, id PeerID) (conn, error) {
	remote, err := ma.NewMultiaddr(e.multiaddr())
	if err != nil {
		return nil, err
	}
	if _, ok := q.loopbackSource(e.ip()); !ok && e.ip().IsLoopback() {
		return q.near.Dial(ctx, remote, id)
	}
	return q.main.Dial(ctx, remote, id)
}

func (q *quicCarrier) close() {
	for _, manager := range q.managers {
		_ = manager.Close()
	}
}
