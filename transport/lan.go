package transport

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/discovery/mdns"
	ma "github.com/multiformats/go-multiaddr"
)

const lanService = "_wilco._udp"

// onLAN stands, in a dial, for wherever mDNS says that the peer is.
var onLAN = endpoint{host: lanService}

// lan is what mDNS has said of where peers are. Anyone can say anything there, so
// it is used only to dial a peer that was asked for, and never enters the book.
type lan struct {
	host *Host
	// These belong to Start, then roam, then Close.
	service mdns.Service // nil while there is no multicast
	warned  bool

	mu      sync.Mutex
	found   *lru.Cache[PeerID, []endpoint]
	changed chan struct{} // closed and replaced when found changes
}

func newLAN(h *Host) *lan {
	found, _ := lru.New[PeerID, []endpoint](maxLANPeers) // It fails only for a size below 1.
	return &lan{host: h, found: found, changed: make(chan struct{})}
}

// restart announces the host's present addresses, and asks for everyone else's.
func (n *lan) restart() {
	n.stop()
	err := CheckMulticast()
	if err == nil {
		f := n.host.facade()
		// libp2p's mDNS does not ask unless it also announces some IP address. It never
		// publishes a relayed address, so a host that only dials can give it one of those.
		f.listens = append(toMultiaddrs(onlyFar(n.host.listensAt())), ma.StringCast("/ip4/0.0.0.0/p2p-circuit"))
		service := mdns.NewMdnsService(f, lanService, n)
		if err = service.Start(); err == nil {
			n.service = service
		}
	}
	if err != nil && !n.warned {
		n.warned = true
		n.host.config.Logger.Warn("peers on the local network will not be found", "reason", err)
	}
}

func (n *lan) stop() {
	if n.service != nil {
		_ = n.service.Close() // It never fails.
		n.service = nil
	}
}

// onlyFar keeps the IP addresses that can be another machine's.
func onlyFar(endpoints []endpoint) []endpoint {
	return slices.DeleteFunc(endpoints, func(e endpoint) bool { return e.relayed() || !e.ip().IsGlobalUnicast() })
}

// HandlePeerFound implements mdns.Notifee.
func (n *lan) HandlePeerFound(info peer.AddrInfo) {
	n.mu.Lock()
	defer n.mu.Unlock()
	old, _ := n.found.Peek(info.ID)
	if at := distinct(append(onlyFar(endpointsOf(info.Addrs)), old...)); len(at) > 0 {
		n.found.Add(info.ID, at)
		close(n.changed)
		n.changed = make(chan struct{})
	}
}

// find waits until id has been heard of.
func (n *lan) find(ctx context.Context, id PeerID) ([]endpoint, error) {
	for {
		n.mu.Lock()
		at, ok := n.found.Get(id)
		changed := n.changed
		n.mu.Unlock()
		if ok {
			return at, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// CheckMulticast reports why mDNS cannot work on this machine. libp2p's needs both
// IPv4 and IPv6, and without them it fails in silence and then never closes.
func CheckMulticast() error {
	interfaces, err := net.Interfaces()
	if err != nil {
		return err
	}
	const able = net.FlagUp | net.FlagMulticast
	interfaces = slices.DeleteFunc(interfaces, func(i net.Interface) bool { return i.Flags&able != able })
	if len(interfaces) == 0 {
		return errors.New("no network interface has multicast")
	}
	for network, group := range map[string]string{"udp4": "224.0.0.251", "udp6": "ff02::fb"} {
		joins := func(i net.Interface) bool {
			var socket *net.UDPConn
			if socket, err = net.ListenMulticastUDP(network, &i, &net.UDPAddr{IP: net.ParseIP(group), Port: 5353}); err == nil {
				_ = socket.Close()
			}
			return err == nil
		}
		if !slices.ContainsFunc(interfaces, joins) {
			return fmt.Errorf("no network interface can join the multicast group %s: %w", group, err)
		}
	}
	return nil
}
