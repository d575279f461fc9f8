package transport

import (
	"context"
	"io"
	"time"

	"github.com/libp2p/go-libp2p/core/connmgr"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/peerstore"
	p2p "github.com/libp2p/go-libp2p/core/protocol"
	ma "github.com/multiformats/go-multiaddr"
	mss "github.com/multiformats/go-multistream"
)

// facade is the libp2p host on which one of libp2p's services runs. A service keeps
// its state by peer, but several processes may share a peer's identity. So most
// services get a facade that has a single link, and lasts for a single exchange.
//
// This file has the methods that the relay, its client, the hole puncher and mDNS
// call, and facade_unused.go has the rest. None is inherited from a nil interface,
// so a libp2p that adds a method fails to compile, rather than panicking.
type facade struct {
	identity *Identity
	open     func(ctx context.Context, to PeerID, protocol string) (network.Stream, error)
	connect  func(ctx context.Context, at []endpoint) error
	listens  []ma.Multiaddr
	// handler receives the service's stream handler, once it has started.
	handler chan network.StreamHandler
}

var _ host.Host = (*facade)(nil)

func (h *Host) facade() *facade {
	return &facade{identity: h.config.Identity, handler: make(chan network.StreamHandler, 1)}
}

// facade opens its streams on l, whichever peer is asked for.
func (l *Link) facade() *facade {
	f := l.host.facade()
	f.open = func(ctx context.Context, _ PeerID, protocol string) (network.Stream, error) {
		return l.openFor(ctx, protocol)
	}
	return f
}

// openFor opens a stream for one of libp2p's protocols.
func (l *Link) openFor(ctx context.Context, protocol string) (network.Stream, error) {
	s, err := l.conn.OpenStream(ctx)
	if err != nil {
		return nil, err
	}
	return &facadeStream{MuxedStream: s, rw: mss.NewMSSelect(s, protocol), link: l}, nil
}

func (f *facade) ID() peer.ID                                        { return f.identity.id }
func (f *facade) Addrs() []ma.Multiaddr                              { return f.listens }
func (f *facade) Network() network.Network                           { return facadeNetwork{f} }
func (f *facade) Peerstore() peerstore.Peerstore                     { return facadeStore{key: f.identity.key} }
func (f *facade) ConnManager() connmgr.ConnManager                   { return connmgr.NullConnMgr{} }
func (f *facade) SetStreamHandler(_ p2p.ID, h network.StreamHandler) { f.handler <- h }
func (f *facade) RemoveStreamHandler(p2p.ID)                         {}

func (f *facade) NewStream(ctx context.Context, to peer.ID, protocols ...p2p.ID) (network.Stream, error) {
	return f.open(ctx, to, string(protocols[0]))
}

func (f *facade) Connect(ctx context.Context, to peer.AddrInfo) error {
	return f.connect(ctx, endpointsOf(to.Addrs))
}

// facadeNetwork reports no connections: links decide when to punch, and a relay's
// reservation simply outlasts the link that made it.
type facadeNetwork struct{ host *facade }

func (facadeNetwork) Notify(network.Notifiee)                             {}
func (facadeNetwork) StopNotify(network.Notifiee)                         {}
func (facadeNetwork) ConnsToPeer(peer.ID) []network.Conn                  { return nil }
func (facadeNetwork) ResourceManager() network.ResourceManager            { return new(resourceManager) }
func (n facadeNetwork) InterfaceListenAddresses() ([]ma.Multiaddr, error) { return n.host.listens, nil }

// facadeStore keeps no addresses, because the address book does that.
type facadeStore struct{ key crypto.PrivKey }

func (s facadeStore) PrivKey(peer.ID) crypto.PrivKey                { return s.key }
func (facadeStore) Addrs(peer.ID) []ma.Multiaddr                    { return nil }
func (facadeStore) AddAddrs(peer.ID, []ma.Multiaddr, time.Duration) {}

// facadeConn describes a link to a service.
type facadeConn struct{ link *Link }

func (c facadeConn) RemotePeer() peer.ID           { return c.link.peer }
func (c facadeConn) LocalMultiaddr() ma.Multiaddr  { return c.link.conn.LocalMultiaddr() }
func (c facadeConn) RemoteMultiaddr() ma.Multiaddr { return c.link.conn.RemoteMultiaddr() }

func (c facadeConn) Stat() network.ConnStats {
	if len(c.link.dialled) > 0 {
		return network.ConnStats{Stats: network.Stats{Direction: network.DirOutbound}}
	}
	return network.ConnStats{Stats: network.Stats{Direction: network.DirInbound}}
}

// facadeStream is a stream of a link's that carries one of libp2p's protocols.
type facadeStream struct {
	network.MuxedStream
	rw   io.ReadWriter // the stream, after the choice of protocol
	link *Link
}

// Read counts as a sign of life, since a PONG may be stuck behind a circuit's bytes.
func (s *facadeStream) Read(p []byte) (int, error) {
	n, err := s.rw.Read(p)
	if n > 0 {
		s.link.noteRead(false)
		s.link.forwarded.set(s.link.now())
	}
	return n, err
}

func (s *facadeStream) Write(p []byte) (int, error) { return s.rw.Write(p) }
func (s *facadeStream) Conn() network.Conn          { return facadeConn{link: s.link} }
func (s *facadeStream) Scope() network.StreamScope  { return &network.NullScope{} }
func (s *facadeStream) ID() string                  { return "" }
func (s *facadeStream) Protocol() p2p.ID            { return "" }
func (s *facadeStream) SetProtocol(p2p.ID) error    { return nil }
func (s *facadeStream) Stat() network.Stats         { return network.Stats{} }
