package plain

import (
	"fmt"
	"net"
)

const loopback = "/ip4/127.0.0.1/udp/%d/quic-v1"

// Listen opens a UDP socket on a free port of the loopback address.
func Listen() (*net.UDPConn, error) {
	return net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
}

// Address is the multiaddr of a peer at a socket from Listen.
func Address(socket *net.UDPConn, peer string) string {
	return fmt.Sprintf(loopback+"/p2p/%s", socket.LocalAddr().(*net.UDPAddr).Port, peer)
}

// ParseAddress reads the multiaddr of a QUIC listener on the loopback address.
func ParseAddress(multiaddr string) (*net.UDPAddr, error) {
	addr := &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}
	if _, err := fmt.Sscanf(multiaddr, loopback, &addr.Port); err != nil {
		return nil, fmt.Errorf("the address %q is not like /ip4/127.0.0.1/udp/PORT/quic-v1", multiaddr)
	}
	return addr, nil
}
