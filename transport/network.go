package transport

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
)

// Network is all that a host asks of the operating system's network.
type Network interface {
	ListenUDP(local netip.AddrPort) (net.PacketConn, error)
	ListenTCP(local netip.AddrPort) (net.Listener, error)
	DialTCP(ctx context.Context, remote netip.AddrPort) (net.Conn, error)
	// Resolve looks up a DNS name.
	Resolve(ctx context.Context, name string) ([]netip.Addr, error)
	// LocalIPs lists this machine's addresses.
	LocalIPs() ([]netip.Addr, error)
	// Source is the local address from which packets to remote would leave.
	Source(remote netip.AddrPort) (netip.Addr, error)
}

// system is the real network. It never sets SO_REUSEPORT, so a taken port is an error.
type system struct{}

func (system) ListenUDP(local netip.AddrPort) (net.PacketConn, error) {
	c, err := net.ListenUDP("udp"+ipVersion(local.Addr()), net.UDPAddrFromAddrPort(local))
	if err != nil {
		return nil, err
	}
	return withGRO(c), nil
}

func (system) ListenTCP(local netip.AddrPort) (net.Listener, error) {
	return net.Listen("tcp"+ipVersion(local.Addr()), local.String())
}

func (system) DialTCP(ctx context.Context, remote netip.AddrPort) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", remote.String())
}

func (system) Resolve(ctx context.Context, name string) ([]netip.Addr, error) {
	return net.DefaultResolver.LookupNetIP(ctx, "ip", name)
}

func (system) LocalIPs() ([]netip.Addr, error) {
	addrs, err := net.InterfaceAddrs()
	var ips []netip.Addr
	for _, addr := range addrs {
		if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
			ips = append(ips, prefix.Addr())
		}
	}
	return ips, err
}

// Source asks the routing table by connecting a UDP socket, which sends nothing.
func (system) Source(remote netip.AddrPort) (netip.Addr, error) {
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(remote))
	if err != nil {
		return netip.Addr{}, err
	}
	defer conn.Close()
	return addrPortOf(conn.LocalAddr()).Addr(), nil
}

func ipVersion(ip netip.Addr) string {
	if ip.Is4() {
		return "4"
	}
	return "6"
}

// addrPortOf converts a UDP or TCP address.
func addrPortOf(addr net.Addr) netip.AddrPort {
	ap, _ := netip.ParseAddrPort(addr.String())
	return ap
}

// resolve returns e with each of its name's addresses, IPv4 and IPv6 in turn.
func resolve(ctx context.Context, network Network, e endpoint) ([]endpoint, error) {
	ips, err := network.Resolve(ctx, e.host)
	if err != nil {
		return nil, err
	}
	var v4, v6, found []endpoint
	for _, ip := range ips {
		if is4 := ip.Unmap().Is4(); is4 && e.family != 6 {
			v4 = append(v4, e.at(ip))
		} else if !is4 && e.family != 4 {
			v6 = append(v6, e.at(ip.WithZone("")))
		}
	}
	for i := range maxResolved {
		for _, family := range [][]endpoint{v4, v6} {
			if i < len(family) && len(found) < maxResolved && !slices.Contains(found, family[i]) {
				found = append(found, family[i])
			}
		}
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("the name %s has no address", e.host)
	}
	return found, nil
}
