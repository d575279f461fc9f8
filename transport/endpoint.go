package transport

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	ma "github.com/multiformats/go-multiaddr"

	"github.com/wilco-p2p/wilco/protocol"
)

const maxHostName = 253

// endpoint is one way to reach a process: a multiaddr of a kind that we can dial.
type endpoint struct {
	host   string // an IP address in its canonical form, or a DNS name in lower case
	port   uint16
	tcp    bool // else QUIC
	family int  // 4 or 6 if a name may resolve only to such addresses
	// relay, if it is set, is who listens there. The process is behind it.
	relay PeerID
}

// parseHostPort reads host or host:port as a QUIC endpoint. The host may be empty.
func parseHostPort(s string) (endpoint, error) {
	s = strings.TrimSpace(s)
	host, port, err := net.SplitHostPort(s)
	if err != nil {
		host, port = s, strconv.Itoa(protocol.DefaultPort)
		if strings.HasPrefix(s, "[") && strings.HasSuffix(s, "]") {
			host = s[1 : len(s)-1]
		}
	}
	return newEndpoint(host, port)
}

func newEndpoint(host, port string) (endpoint, error) {
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil {
		return endpoint{}, fmt.Errorf("the port %q is not a number up to 65535", port)
	}
	if ip, err := netip.ParseAddr(host); err == nil && ip.Zone() == "" {
		return endpoint{host: ip.Unmap().String(), port: uint16(number)}, nil
	}
	host = strings.ToLower(host)
	onlyDigits := host != "" && strings.Trim(host, "0123456789.") == ""
	if onlyDigits || len(host) > maxHostName || strings.Trim(host, "abcdefghijklmnopqrstuvwxyz0123456789.-_") != "" {
		return endpoint{}, fmt.Errorf("the host %q is neither a DNS name nor an IP address without a zone", host)
	}
	return endpoint{host: host, port: uint16(number)}, nil
}

func endpointOf(m ma.Multiaddr) (endpoint, error) {
	if n := len(m); n > 2 && m[n-1].Code() == ma.P_CIRCUIT && m[n-2].Code() == ma.P_P2P {
		e, err := directEndpointOf(m[:n-2])
		return e.through(PeerID(m[n-2].RawValue())), err
	}
	return directEndpointOf(m)
}

func directEndpointOf(m ma.Multiaddr) (endpoint, error) {
	isTCP := len(m) == 2 && m[1].Code() == ma.P_TCP
	isQUIC := len(m) == 3 && m[1].Code() == ma.P_UDP && m[2].Code() == ma.P_QUIC_V1
	if isTCP || isQUIC {
		families := map[int]int{ma.P_IP4: 0, ma.P_IP6: 0, ma.P_DNS: 0, ma.P_DNS4: 4, ma.P_DNS6: 6}
		if family, ok := families[m[0].Code()]; ok {
			e, err := newEndpoint(m[0].Value(), m[1].Value())
			e.tcp = isTCP
			if !e.ip().IsValid() {
				e.family = family
			}
			return e, err
		}
	}
	return endpoint{}, fmt.Errorf("%q is neither HOST/udp/PORT/quic-v1 nor HOST/tcp/PORT", m)
}

// endpointsOf leaves out what we cannot dial.
func endpointsOf(addrs []ma.Multiaddr) []endpoint {
	var endpoints []endpoint
	for _, m := range addrs {
		if e, err := endpointOf(m); err == nil {
			endpoints = append(endpoints, e)
		}
	}
	return endpoints
}

func parseEndpoint(multiaddr string) (endpoint, error) {
	m, err := ma.NewMultiaddr(multiaddr)
	if err != nil {
		return endpoint{}, err
	}
	return endpointOf(m)
}

// ip is invalid if the host is a name.
func (e endpoint) ip() netip.Addr {
	ip, _ := netip.ParseAddr(e.host)
	return ip
}

func (e endpoint) addrPort() netip.AddrPort { return netip.AddrPortFrom(e.ip(), e.port) }

// at is the same port and protocol on another host.
func (e endpoint) at(ip netip.Addr) endpoint {
	return endpoint{host: ip.Unmap().String(), port: e.port, tcp: e.tcp}
}

// twin is the same host and port over the other protocol.
func (e endpoint) twin() endpoint {
	e.tcp = !e.tcp
	return e
}

// through is the way behind the relay that listens at e. With "" it is e's host itself.
func (e endpoint) through(relay PeerID) endpoint {
	e.relay = relay
	return e
}

func (e endpoint) relayed() bool { return e.relay != "" }

func (e endpoint) kind() PathKind {
	switch {
	case e.relayed():
		return OverRelay
	case e.tcp:
		return OverTCP
	}
	return OverQUIC
}

func (e endpoint) hostPort() string { return net.JoinHostPort(e.host, strconv.Itoa(int(e.port))) }

// place is what follows ID@ in an address.
func (e endpoint) place() string {
	if e.relayed() {
		return e.relay.String() + "@" + e.hostPort()
	}
	return e.hostPort()
}

func (e endpoint) multiaddr() string {
	if e.relayed() {
		return e.through("").multiaddr() + "/p2p/" + e.relay.String() + "/p2p-circuit"
	}
	kind := "dns"
	switch ip := e.ip(); {
	case ip.Is4():
		kind = "ip4"
	case ip.Is6():
		kind = "ip6"
	case e.family != 0:
		kind += strconv.Itoa(e.family)
	}
	if e.tcp {
		return fmt.Sprintf("/%s/%s/tcp/%d", kind, e.host, e.port)
	}
	return fmt.Sprintf("/%s/%s/udp/%d/quic-v1", kind, e.host, e.port)
}

func (e endpoint) String() string {
	switch {
	case e == onLAN:
		return "the local network"
	case e.relayed():
		return "relay " + e.hostPort()
	case e.tcp:
		return "tcp " + e.hostPort()
	}
	return "quic " + e.hostPort()
}

// parseEndpoints leaves out what we cannot dial.
func parseEndpoints(multiaddrs []string) []endpoint {
	var endpoints []endpoint
	for _, text := range multiaddrs {
		if e, err := parseEndpoint(text); err == nil && e.port != 0 {
			endpoints = append(endpoints, e)
		}
	}
	return endpoints
}

// toMultiaddrs leaves out what is no address.
func toMultiaddrs(endpoints []endpoint) []ma.Multiaddr {
	var addrs []ma.Multiaddr
	for _, e := range endpoints {
		if m, err := ma.NewMultiaddr(e.multiaddr()); err == nil {
			addrs = append(addrs, m)
		}
	}
	return addrs
}

func multiaddrs(endpoints []endpoint) []string {
	var texts []string
	for _, e := range endpoints {
		texts = append(texts, e.multiaddr())
	}
	return texts
}
