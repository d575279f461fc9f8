package transport

import (
	"encoding/binary"
	"net"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"
)

const (
	maxTrain      = 64 << 10
	trainsPerRead = 4
	controlSize   = 128 // as quic-go allows
)

// offloaded is a UDP socket with generic receive offload. The kernel hands over
// a train of packets from one sender in one piece, which costs it about as much
// as one packet. quic-go sends such trains, but must be given single packets.
type offloaded struct {
	*net.UDPConn
	batches *ipv4.PacketConn // for IPv6 too

	trains []ipv4.Message
	unread []ipv4.Message // of trains
	taken  int            // bytes of unread[0]
}

// offload turns receive offload on, where the kernel has it. From then on c must
// be read by ReadBatch alone, as quic-go does.
func offload(c *net.UDPConn) net.PacketConn {
	raw, err := c.SyscallConn()
	if err == nil {
		_ = raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.IPPROTO_UDP, unix.UDP_GRO, 1) })
	}
	if err != nil {
		return c
	}
	o := &offloaded{UDPConn: c, batches: ipv4.NewPacketConn(c), trains: make([]ipv4.Message, trainsPerRead)}
	for i := range o.trains {
		o.trains[i] = ipv4.Message{Buffers: [][]byte{make([]byte, maxTrain)}, OOB: make([]byte, controlSize)}
	}
	return o
}

// ReadBatch fills packets, each of which has one buffer, and waits only for the first.
func (o *offloaded) ReadBatch(packets []ipv4.Message, flags int) (n int, err error) {
	if len(o.unread) == 0 {
		count, err := o.batches.ReadBatch(o.trains, flags)
		if err != nil {
			return 0, err
		}
		o.unread = o.trains[:count]
	}
	for ; n < len(packets) && len(o.unread) > 0; n++ {
		train, p := &o.unread[0], &packets[n]
		end := min(o.taken+packetSize(train), train.N)
		p.Addr, p.N, p.NN = train.Addr, copy(p.Buffers[0], train.Buffers[0][o.taken:end]), copy(p.OOB, train.OOB[:train.NN])
		if o.taken = end; end == train.N {
			o.unread, o.taken = o.unread[1:], 0
		}
	}
	return n, nil
}

// packetSize is that of each packet in the train but the last, which may be shorter.
func packetSize(train *ipv4.Message) int {
	for control := train.OOB[:train.NN]; len(control) > 0; {
		header, data, rest, err := unix.ParseOneSocketControlMessage(control)
		if err == nil && header.Level == unix.IPPROTO_UDP && header.Type == unix.UDP_GRO {
			return int(binary.NativeEndian.Uint32(data))
		}
		control = rest
	}
	return train.N
}
