package interop

import (
	"bytes"
	"errors"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/interop/internal/plain"
	"github.com/wilco-p2p/wilco/interop/internal/testee"
)

// A proxy carries packets to a testee and back, until it is cut.
type proxy struct {
	addr string
	cut  atomic.Bool
	// lossy drops one packet in ten.
	lossy atomic.Bool
	delay time.Duration // each way
	// redialled gets a value when the cut swallows the start of a new connection.
	redialled chan struct{}

	front   *net.UDPConn
	target  *net.UDPAddr
	packets atomic.Int64 // since it became lossy
	tasks   sync.WaitGroup
}

func newProxy(t *testing.T, to *testee.Process, delay time.Duration) *proxy {
	t.Helper()
	target, err := plain.ParseAddress(to.Addr)
	must(t, err)
	front, err := plain.Listen()
	must(t, err)
	p := &proxy{addr: plain.Address(front, to.Peer), redialled: make(chan struct{}, 1), delay: delay, front: front, target: target}
	p.tasks.Go(func() { p.serve(t) })
	t.Cleanup(func() {
		front.Close()
		p.tasks.Wait()
	})
	return p
}

// serve gives each client a socket of its own towards the target, as a NAT would.
func (p *proxy) serve(t *testing.T) {
	sockets := map[netip.AddrPort]*net.UDPConn{}
	p.pump(p.front, func(packet []byte, client netip.AddrPort) {
		if sockets[client] == nil {
			back, err := plain.Listen()
			if err != nil {
				t.Error(err)
				return
			}
			sockets[client] = back
			p.tasks.Go(func() {
				p.pump(back, func(packet []byte, _ netip.AddrPort) { p.send(p.front, packet, net.UDPAddrFromAddrPort(client)) })
			})
		}
		p.send(sockets[client], packet, p.target)
	})
	for _, back := range sockets {
		back.Close()
	}
}

func (p *proxy) send(from *net.UDPConn, packet []byte, to *net.UDPAddr) {
	if p.lossy.Load() && p.packets.Add(1)%10 == 0 {
		return
	}
	packet = bytes.Clone(packet)
	time.AfterFunc(p.delay, func() { _, _ = from.WriteToUDP(packet, to) }) // UDP may lose it anyway.
}

func (p *proxy) pump(from *net.UDPConn, forward func([]byte, netip.AddrPort)) {
	const typeBits, initial = 0xb0, 0x80 // of the first byte of a QUIC version 1 packet
	for buf := make([]byte, 1<<16); ; {
		switch n, sender, err := from.ReadFromUDPAddrPort(buf); {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
		case !p.cut.Load():
			forward(buf[:n], sender)
		case buf[0]&typeBits == initial:
			select {
			case p.redialled <- struct{}{}:
			default:
			}
		}
	}
}
