package sim

import (
	"context"
	"fmt"
	"maps"
	"math"
	"net"
	"net/netip"
	"slices"
	"syscall"
)

// Endpoint is the network as one process sees it. It implements transport.Network.
type Endpoint struct {
	net    *Network
	ip     netip.Addr
	killed bool
}

type port struct {
	protocol Protocols
	addr     netip.AddrPort
}

// socket is what holds a port.
type socket interface{ owner() *Endpoint }

// Endpoint returns a new process on the machine with this IP address, which must
// be valid. Processes on one machine share its ports.
func (n *Network) Endpoint(ip string) *Endpoint {
	return &Endpoint{net: n, ip: netip.MustParseAddr(ip)}
}

// Kill is kill -9, as the network sees it: nothing more leaves or reaches the
// process, and its ports are free. Its host must still be closed.
func (e *Endpoint) Kill() {
	e.net.change(func() {
		e.killed = true
		maps.DeleteFunc(e.net.ports, func(_ port, s socket) bool { return s.owner() == e })
	})
}

// Resolve looks up a name that was given to Network.SetName.
func (e *Endpoint) Resolve(_ context.Context, name string) ([]netip.Addr, error) {
	e.net.mu.Lock()
	defer e.net.mu.Unlock()
	if ips := e.net.names[name]; len(ips) > 0 {
		return slices.Clone(ips), nil
	}
	return nil, &net.DNSError{Name: name, Err: "no such host", IsNotFound: true}
}

// LocalIPs is the machine's one address.
func (e *Endpoint) LocalIPs() ([]netip.Addr, error) { return []netip.Addr{e.ip}, nil }

// Source is the machine's one address.
func (e *Endpoint) Source(netip.AddrPort) (netip.Addr, error) { return e.ip, nil }

// bind gives s the port that local asks for, or a free one for port 0.
func (e *Endpoint) bind(protocol Protocols, local netip.AddrPort, s socket) (port, error) {
	if ip := local.Addr(); ip != e.ip && (!ip.IsUnspecified() || ip.Is4() != e.ip.Is4()) {
		return port{}, fmt.Errorf("bind %v: %w", local, syscall.EADDRNOTAVAIL)
	}
	p := port{protocol, netip.AddrPortFrom(e.ip, local.Port())}
	for tries := 0; local.Port() == 0 && tries < math.MaxUint16-firstFreePort; tries++ {
		p.addr = e.nextPort()
		if e.net.ports[p] == nil {
			break
		}
	}
	if e.killed {
		return p, nil
	}
	if e.net.ports[p] != nil {
		return port{}, fmt.Errorf("bind %v: %w", local, syscall.EADDRINUSE)
	}
	e.net.ports[p] = s
	return p, nil
}

func (e *Endpoint) nextPort() netip.AddrPort {
	e.net.lastPort = max(e.net.lastPort+1, firstFreePort)
	return netip.AddrPortFrom(e.ip, e.net.lastPort)
}

func (n *Network) unbind(p port, s socket) {
	if n.ports[p] == s {
		delete(n.ports, p)
	}
}
