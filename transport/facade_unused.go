package transport

import (
	"context"
	"errors"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/event"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/peerstore"
	p2p "github.com/libp2p/go-libp2p/core/protocol"
	"github.com/libp2p/go-libp2p/p2p/host/eventbus"
	ma "github.com/multiformats/go-multiaddr"
	mss "github.com/multiformats/go-multistream"
)

// This file has the methods that libp2p's interfaces require, but that its relay,
// hole puncher and mDNS do not call today. Each answers as a host with no swarm
// would: it knows no peers, keeps nothing, and refuses what it cannot do.

func (*facade) Mux() p2p.Switch     { return mss.NewMultistreamMuxer[p2p.ID]() }
func (*facade) EventBus() event.Bus { return eventbus.NewBus() }
func (*facade) Close() error        { return nil }

func (f *facade) SetStreamHandlerMatch(id p2p.ID, _ func(p2p.ID) bool, h network.StreamHandler) {
	f.SetStreamHandler(id, h)
}

func (n facadeNetwork) LocalPeer() peer.ID                        { return n.host.ID() }
func (n facadeNetwork) Peerstore() peerstore.Peerstore            { return n.host.Peerstore() }
func (n facadeNetwork) ListenAddresses() []ma.Multiaddr           { return n.host.listens }
func (facadeNetwork) Listen(...ma.Multiaddr) error                { return errors.ErrUnsupported }
func (facadeNetwork) SetStreamHandler(network.StreamHandler)      {}
func (facadeNetwork) Peers() []peer.ID                            { return nil }
func (facadeNetwork) Conns() []network.Conn                       { return nil }
func (facadeNetwork) Connectedness(peer.ID) network.Connectedness { return network.NotConnected }
func (facadeNetwork) CanDial(peer.ID, ma.Multiaddr) bool          { return false }
func (facadeNetwork) ClosePeer(peer.ID) error                     { return nil }
func (facadeNetwork) Close() error                                { return nil }

func (facadeNetwork) DialPeer(context.Context, peer.ID) (network.Conn, error) {
	return nil, errors.ErrUnsupported
}

func (facadeNetwork) NewStream(context.Context, peer.ID) (network.Stream, error) {
	return nil, errors.ErrUnsupported
}

func (facadeStore) Peers() peer.IDSlice               { return nil }
func (facadeStore) PeerInfo(id peer.ID) peer.AddrInfo { return peer.AddrInfo{ID: id} }
func (facadeStore) RemovePeer(peer.ID)                {}
func (facadeStore) Close() error                      { return nil }

func (facadeStore) AddAddr(peer.ID, ma.Multiaddr, time.Duration)      {}
func (facadeStore) SetAddr(peer.ID, ma.Multiaddr, time.Duration)      {}
func (facadeStore) SetAddrs(peer.ID, []ma.Multiaddr, time.Duration)   {}
func (facadeStore) UpdateAddrs(peer.ID, time.Duration, time.Duration) {}
func (facadeStore) ClearAddrs(peer.ID)                                {}
func (facadeStore) PeersWithAddrs() peer.IDSlice                      { return nil }

func (facadeStore) AddrStream(context.Context, peer.ID) <-chan ma.Multiaddr {
	none := make(chan ma.Multiaddr)
	close(none)
	return none
}

func (facadeStore) PubKey(id peer.ID) crypto.PubKey          { return publicKeyOf(id) }
func (facadeStore) AddPubKey(peer.ID, crypto.PubKey) error   { return errors.ErrUnsupported }
func (facadeStore) AddPrivKey(peer.ID, crypto.PrivKey) error { return errors.ErrUnsupported }
func (facadeStore) PeersWithKeys() peer.IDSlice              { return nil }

func (facadeStore) Get(peer.ID, string) (any, error) { return nil, peerstore.ErrNotFound }
func (facadeStore) Put(peer.ID, string, any) error   { return errors.ErrUnsupported }

func (facadeStore) RecordLatency(peer.ID, time.Duration) {}
func (facadeStore) LatencyEWMA(peer.ID) time.Duration    { return 0 }

func (facadeStore) GetProtocols(peer.ID) ([]p2p.ID, error)                    { return nil, nil }
func (facadeStore) SupportsProtocols(peer.ID, ...p2p.ID) ([]p2p.ID, error)    { return nil, nil }
func (facadeStore) FirstSupportedProtocol(peer.ID, ...p2p.ID) (p2p.ID, error) { return "", nil }
func (facadeStore) AddProtocols(peer.ID, ...p2p.ID) error                     { return errors.ErrUnsupported }
func (facadeStore) SetProtocols(peer.ID, ...p2p.ID) error                     { return errors.ErrUnsupported }
func (facadeStore) RemoveProtocols(peer.ID, ...p2p.ID) error                  { return nil }

func (facadeConn) ID() string                         { return "" }
func (c facadeConn) LocalPeer() peer.ID               { return c.link.host.ID() }
func (c facadeConn) RemotePublicKey() crypto.PubKey   { return publicKeyOf(c.link.peer) }
func (facadeConn) ConnState() network.ConnectionState { return network.ConnectionState{} }
func (c facadeConn) Scope() network.ConnScope         { return c.link.conn.Scope() }
func (facadeConn) GetStreams() []network.Stream       { return nil }
func (c facadeConn) IsClosed() bool                   { return c.link.Err() != nil }
func (facadeConn) As(any) bool                        { return false }

// Close is refused because the link carries calls too, so no service may end it.
func (facadeConn) Close() error { return errors.ErrUnsupported }

func (c facadeConn) CloseWithError(network.ConnErrorCode) error { return c.Close() }

func (facadeConn) NewStream(context.Context) (network.Stream, error) {
	return nil, errors.ErrUnsupported
}

// publicKeyOf returns nil if id is only a hash of its key.
func publicKeyOf(id peer.ID) crypto.PubKey {
	key, _ := id.ExtractPublicKey()
	return key
}

// noIdentify stands in for libp2p's identify service. The hole puncher requires
// one, but asks it only about the network's connections, and a facade reports none.
type noIdentify struct{}

func (noIdentify) Start()                    {}
func (noIdentify) Close() error              { return nil }
func (noIdentify) IdentifyConn(network.Conn) {}

func (noIdentify) IdentifyWait(network.Conn) <-chan struct{} {
	done := make(chan struct{})
	close(done)
	return done
}
