package sim

import (
	"bytes"
	"net"
	"net/netip"
	"slices"
	"time"
)

type packet struct {
	from    netip.AddrPort
	data    []byte
	arrival time.Time
}

type udpSocket struct {
	endpoint *Endpoint
	port     port
	local    netip.AddrPort // as it was bound, which may be the wildcard
	inbox    []packet       // in order of arrival
	reader   waiter
}

// ListenUDP binds the machine's address or the wildcard.
func (e *Endpoint) ListenUDP(local netip.AddrPort) (net.PacketConn, error) {
	e.net.mu.Lock()
	defer e.net.mu.Unlock()
	s := &udpSocket{endpoint: e, reader: newWaiter(e.net)}
	p, err := e.bind(UDP, local, s)
	if err != nil {
		return nil, err
	}
	s.port, s.local = p, netip.AddrPortFrom(local.Addr(), p.addr.Port())
	return s, nil
}

func (s *udpSocket) WriteTo(data []byte, addr net.Addr) (int, error) {
	n, to := s.endpoint.net, addr.(*net.UDPAddr).AddrPort()
	to = netip.AddrPortFrom(to.Addr().Unmap(), to.Port())
	n.mu.Lock()
	defer n.mu.Unlock()
	if s.reader.closed {
		return 0, net.ErrClosed
	}
	if s.endpoint.killed || n.carried&UDP == 0 || !n.passes(s.endpoint.ip, to.Addr()) {
		return len(data), nil
	}
	arrival, arrives := n.transmit(s.endpoint.ip, to.Addr(), len(data), true)
	if receiver, ok := n.ports[port{UDP, to}].(*udpSocket); ok && arrives {
		receiver.expect(packet{s.port.addr, bytes.Clone(data), arrival})
	}
	return len(data), nil
}

func (s *udpSocket) expect(p packet) {
	if len(s.inbox) >= maxInbox {
		return
	}
	i := len(s.inbox)
	for i > 0 && s.inbox[i-1].arrival.After(p.arrival) {
		i--
	}
	s.inbox = slices.Insert(s.inbox, i, p)
	if i == 0 {
		s.reader.wake()
	}
}

func (s *udpSocket) ReadFrom(buf []byte) (int, net.Addr, error) {
	s.endpoint.net.mu.Lock()
	defer s.endpoint.net.mu.Unlock()
	err := s.reader.until(func() time.Time {
		if len(s.inbox) == 0 || s.endpoint.killed {
			return time.Time{}
		}
		return s.inbox[0].arrival
	})
	if err != nil {
		return 0, nil, err
	}
	p := s.inbox[0]
	s.inbox[0], s.inbox = packet{}, s.inbox[1:]
	return copy(buf, p.data), net.UDPAddrFromAddrPort(p.from), nil
}

func (s *udpSocket) Close() error {
	s.endpoint.net.mu.Lock()
	defer s.endpoint.net.mu.Unlock()
	s.endpoint.net.unbind(s.port, s)
	s.reader.close()
	return nil
}

func (s *udpSocket) owner() *Endpoint                  { return s.endpoint }
func (s *udpSocket) LocalAddr() net.Addr               { return net.UDPAddrFromAddrPort(s.local) }
func (s *udpSocket) SetDeadline(t time.Time) error     { return s.reader.setDeadline(t) }
func (s *udpSocket) SetReadDeadline(t time.Time) error { return s.reader.setDeadline(t) }
func (s *udpSocket) SetWriteDeadline(time.Time) error  { return nil }

// quic-go prints a warning about a socket whose buffers it cannot size.
func (s *udpSocket) SetReadBuffer(int) error  { return nil }
func (s *udpSocket) SetWriteBuffer(int) error { return nil }
