package transport

import (
	"encoding/binary"
	"net"
	"sync"

	"github.com/quic-go/quic-go"
	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"
)

const (
	maxCoalesced    = 64 << 10
	messagesPerRead = 4
	controlSize     = 128 // as quic-go allows
)

// udpSocket is what quic-go looks for in a *net.UDPConn. It leaves out that type's
// other ways to read, so that groConn inherits none that would skip its splitting.
type udpSocket interface {
	quic.OOBCapablePacketConn
	SetWriteBuffer(bytes int) error
}

// groConn is a UDP socket with generic receive offload (GRO). The kernel coalesces
// consecutive packets from one sender into one message, which costs it about as
// much as a single packet. groConn splits each message into packets again.
type groConn struct {
	udpSocket
	batches *ipv4.PacketConn // for IPv6 too

	reading  sync.Mutex // serializes the reads of single packets
	messages []ipv4.Message
	unread   []ipv4.Message // the end of messages
	offset   int            // of the next packet in unread[0]
}

// withGRO turns GRO on, if the kernel has it. From then on only the result may be read.
func withGRO(c *net.UDPConn) net.PacketConn {
	raw, err := c.SyscallConn()
	if err == nil {
		_ = raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.IPPROTO_UDP, unix.UDP_GRO, 1) })
	}
	if err != nil {
		return c
	}
	g := &groConn{udpSocket: c, batches: ipv4.NewPacketConn(c), messages: make([]ipv4.Message, messagesPerRead)}
	for i := range g.messages {
		g.messages[i] = ipv4.Message{Buffers: [][]byte{make([]byte, maxCoalesced)}, OOB: make([]byte, controlSize)}
	}
	return g
}

// ReadBatch fills packets, each of which has one buffer, and waits only for the
// first. It must not overlap another read. quic-go calls it from one goroutine.
func (g *groConn) ReadBatch(packets []ipv4.Message, flags int) (n int, err error) {
	if len(g.unread) == 0 {
		count, err := g.batches.ReadBatch(g.messages, flags)
		if err != nil {
			return 0, err
		}
		g.unread = g.messages[:count]
	}
	for ; n < len(packets) && len(g.unread) > 0; n++ {
		m, p := &g.unread[0], &packets[n]
		end := min(g.offset+segmentSize(m), m.N)
		p.Addr, p.N, p.NN = m.Addr, copy(p.Buffers[0], m.Buffers[0][g.offset:end]), copy(p.OOB, m.OOB[:m.NN])
		g.offset = end
		if end == m.N {
			g.unread, g.offset = g.unread[1:], 0
		}
	}
	return n, nil
}

// ReadMsgUDP reads one packet. It reports no flags.
func (g *groConn) ReadMsgUDP(b, oob []byte) (n, oobn, flags int, addr *net.UDPAddr, err error) {
	g.reading.Lock()
	defer g.reading.Unlock()
	one := []ipv4.Message{{Buffers: [][]byte{b}, OOB: oob}}
	_, err = g.ReadBatch(one, 0)
	addr, _ = one[0].Addr.(*net.UDPAddr)
	return one[0].N, one[0].NN, 0, addr, err
}

// ReadFrom reads one packet.
func (g *groConn) ReadFrom(b []byte) (int, net.Addr, error) {
	n, _, _, addr, err := g.ReadMsgUDP(b, nil)
	if err != nil {
		return 0, nil, err
	}
	return n, addr, nil
}

// segmentSize is the size of each packet in m but the last, which may be shorter.
func segmentSize(m *ipv4.Message) int {
	for control := m.OOB[:m.NN]; len(control) > 0; {
		header, data, rest, err := unix.ParseOneSocketControlMessage(control)
		if err == nil && header.Level == unix.IPPROTO_UDP && header.Type == unix.UDP_GRO {
			return int(binary.NativeEndian.Uint32(data))
		}
		control = rest
	}
	return m.N
}
