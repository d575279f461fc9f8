package transport

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/wilco-p2p/wilco/internal/errno"
	"github.com/wilco-p2p/wilco/protocol"
)

// sockets are those on which a host listens.
type sockets struct {
	udp []net.PacketConn
	tcp []net.Listener
}

// bindAll binds every address of Config.Listen, or none.
func bindAll(ctx context.Context, network Network, listen []string) (sockets, error) {
	var all sockets
	for _, text := range listen {
		s, err := bindOne(ctx, network, strings.TrimSpace(text))
		if err != nil {
			all.close()
			if errno.AddrInUse(err) {
				err = fmt.Errorf("the port is taken; stop the program that has it, or choose another (%w)", err)
			}
			return sockets{}, fmt.Errorf("%w on %q: %w", ErrCannotListen, text, err)
		}
		all = sockets{append(all.udp, s.udp...), append(all.tcp, s.tcp...)}
	}
	return all, nil
}

func bindOne(ctx context.Context, network Network, text string) (s sockets, err error) {
	endpoints, err := listenEndpoints(ctx, network, text)
	if err != nil {
		return sockets{}, &codedError{protocol.BadRequest, err}
	}
	for range bindAttempts {
		if s, err = bindTogether(network, endpoints); err == nil || endpoints[0].port != 0 {
			break
		}
	}
	return s, err
}

// CheckListen reports why text cannot be an address of Config.Listen.
func CheckListen(text string) error {
	_, _, err := parseListen(text)
	return err
}

// parseListen also says whether text stands for both QUIC and TCP.
func parseListen(text string) (e endpoint, both bool, err error) {
	switch {
	case text == "":
		err = errors.New("write HOST:PORT, or :PORT for every interface")
	case strings.HasPrefix(text, "/"):
		if e, err = parseEndpoint(text); e.relayed() {
			err = errors.New("it is a relay's address, and not this machine's")
		}
	default:
		e, err = parseHostPort(text)
		both = true
	}
	return e, both, err
}

// listenEndpoints expands one address of Config.Listen.
func listenEndpoints(ctx context.Context, network Network, text string) ([]endpoint, error) {
	e, both, err := parseListen(text)
	if err != nil {
		return nil, err
	}
	hosts := []endpoint{e}
	if e.host == "" {
		hosts = []endpoint{e.at(netip.IPv4Unspecified()), e.at(netip.IPv6Unspecified())}
	} else if !e.ip().IsValid() {
		hosts, err = resolve(ctx, network, e)
	}
	var endpoints []endpoint
	for _, host := range hosts {
		if endpoints = append(endpoints, host); both {
			endpoints = append(endpoints, host.twin())
		}
	}
	return endpoints, err
}

// bindTogether binds endpoints to one port. Hosts after the first are optional,
// as on a machine without IPv6, but a taken port is always an error.
func bindTogether(network Network, endpoints []endpoint) (sockets, error) {
	var s sockets
	port := endpoints[0].port
	for _, e := range endpoints {
		e.port = port
		local, err := s.bind(network, e)
		if err == nil {
			port = addrPortOf(local).Port()
		} else if e.host == endpoints[0].host || errno.AddrInUse(err) {
			s.close()
			return sockets{}, err
		}
	}
	return s, nil
}

func (s *sockets) bind(network Network, e endpoint) (net.Addr, error) {
	if e.tcp {
		listener, err := network.ListenTCP(e.addrPort())
		if err != nil {
			return nil, err
		}
		s.tcp = append(s.tcp, listener)
		return listener.Addr(), nil
	}
	socket, err := network.ListenUDP(e.addrPort())
	if err != nil {
		return nil, err
	}
	s.udp = append(s.udp, socket)
	return socket.LocalAddr(), nil
}

func (s *sockets) endpoints() []endpoint {
	var endpoints []endpoint
	for _, socket := range s.udp {
		endpoints = append(endpoints, boundTo(socket.LocalAddr()))
	}
	for _, listener := range s.tcp {
		endpoints = append(endpoints, boundTo(listener.Addr()))
	}
	return endpoints
}

func boundTo(addr net.Addr) endpoint {
	local := addrPortOf(addr)
	return endpoint{port: local.Port(), tcp: addr.Network() == "tcp"}.at(local.Addr())
}

func (s *sockets) close() {
	for _, socket := range s.udp {
		_ = socket.Close()
	}
	for _, listener := range s.tcp {
		_ = listener.Close()
	}
}
