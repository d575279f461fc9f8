package transport

import (
	"bytes"
	"encoding/binary"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"
)

// cutInto is the control message that has the kernel send a train.
func cutInto(size int) []byte {
	b := make([]byte, unix.CmsgSpace(2))
	header := (*unix.Cmsghdr)(unsafe.Pointer(&b[0]))
	header.Level, header.Type = unix.IPPROTO_UDP, unix.UDP_SEGMENT
	header.SetLen(unix.CmsgLen(2))
	binary.NativeEndian.PutUint16(b[unix.CmsgLen(0):], uint16(size))
	return b
}

func TestTrainsAreReadAsThePacketsThatWereSent(t *testing.T) {
	listen := func() *offloaded {
		c := must(system{}.ListenUDP(netip.MustParseAddrPort("127.0.0.1:0"))).(*offloaded)
		t.Cleanup(func() { check(t, c.Close()) })
		return c
	}
	from, to := listen(), listen()
	check(t, to.SetReadDeadline(time.Now().Add(time.Minute)))
	var want [][]byte
	for _, train := range [][2]int{{12_345, 1200}, {7, 1200}, {3000, 1000}, {1, 1}, {2500, 1452}, {90, 9}} {
		data := pattern(train[0])
		_, _, err := from.WriteMsgUDP(data, cutInto(train[1]), to.LocalAddr().(*net.UDPAddr))
		check(t, err)
		want = slices.AppendSeq(want, slices.Chunk(data, train[1]))
	}
	packets := make([]ipv4.Message, 3)
	for i := range packets {
		packets[i] = ipv4.Message{Buffers: [][]byte{make([]byte, 1452)}, OOB: make([]byte, controlSize)}
	}
	for len(want) > 0 {
		for _, p := range packets[:must(to.ReadBatch(packets, 0))] {
			if !bytes.Equal(p.Buffers[0][:p.N], want[0]) || p.Addr.String() != from.LocalAddr().String() {
				t.Fatalf("with %d to go, %d bytes came from %v; want %d", len(want), p.N, p.Addr, len(want[0]))
			}
			want = want[1:]
		}
	}
}
