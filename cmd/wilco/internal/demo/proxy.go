package demo

import (
	"errors"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
)

// proxy passes UDP packets between one caller and an agent, unless it is cut.
type proxy struct {
	conn    *net.UDPConn
	cut     atomic.Bool
	running sync.WaitGroup
}

func startProxy(hostPort string) (*proxy, error) {
	target, err := netip.ParseAddrPort(hostPort)
	if err != nil {
		return nil, err
	}
	conn, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	p := &proxy{conn: conn}
	p.running.Go(func() { p.relay(target) })
	return p, nil
}

func (p *proxy) relay(target netip.AddrPort) {
	var caller netip.AddrPort
	packet := make([]byte, 64<<10)
	for {
		n, from, err := p.conn.ReadFromUDPAddrPort(packet)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		to := caller
		if from != target {
			caller, to = from, target
		}
		if err == nil && !p.cut.Load() {
			_, _ = p.conn.WriteToUDPAddrPort(packet[:n], to) // UDP may lose a packet
		}
	}
}

func (p *proxy) port() int { return p.conn.LocalAddr().(*net.UDPAddr).Port }

func (p *proxy) close() {
	p.conn.Close()
	p.running.Wait()
}
