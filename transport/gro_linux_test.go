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

// cutInto is the control message that has the kernel cut a write into packets (GSO).
func cutInto(size int) []byte {
	b := make([]byte, unix.CmsgSpace(2))
	header := (*unix.Cmsghdr)(unsafe.Pointer(&b[0]))
	header.Level, header.Type = unix.IPPROTO_UDP, unix.UDP_SEGMENT
	header.SetLen(unix.CmsgLen(2))
	binary.NativeEndian.PutUint16(b[unix.CmsgLen(0):], uint16(size))
	return b
}

func TestCoalescedPacketsAreReadAsTheyWereSent(t *testing.T) {
	for name, read := range map[string]func(*groConn, []ipv4.Message) (int, error){
		"ReadBatch": func(c *groConn, ps []ipv4.Message) (int, error) { return c.ReadBatch(ps, 0) },
		"ReadFrom": func(c *groConn, ps []ipv4.Message) (_ int, err error) {
			ps[0].N, ps[0].Addr, err = c.ReadFrom(ps[0].Buffers[0])
			return 1, err
		},
		"ReadMsgUDP": func(c *groConn, ps []ipv4.Message) (_ int, err error) {
			ps[0].N, _, _, ps[0].Addr, err = c.ReadMsgUDP(ps[0].Buffers[0], ps[0].OOB)
			return 1, err
		},
	} {
		t.Run(name, func(t *testing.T) {
			from, to := listenWithGRO(t), listenWithGRO(t)
			var want [][]byte
			for _, write := range [][2]int{{12_345, 1200}, {7, 1200}, {3000, 1000}, {1, 1}, {2500, 1452}, {90, 9}} {
				data := pattern(write[0])
				_, _, err := from.WriteMsgUDP(data, cutInto(write[1]), to.LocalAddr().(*net.UDPAddr))
				check(t, err)
				want = slices.AppendSeq(want, slices.Chunk(data, write[1]))
			}
			packets := make([]ipv4.Message, 3)
			for i := range packets {
				packets[i] = ipv4.Message{Buffers: [][]byte{make([]byte, 1452)}, OOB: make([]byte, controlSize)}
			}
			for len(want) > 0 {
				for _, p := range packets[:must(read(to, packets))] {
					if !bytes.Equal(p.Buffers[0][:p.N], want[0]) || p.Addr.String() != from.LocalAddr().String() {
						t.Fatalf("with %d to go, %d bytes came from %v; want %d", len(want), p.N, p.Addr, len(want[0]))
					}
					want = want[1:]
				}
			}
		})
	}
}

func listenWithGRO(t *testing.T) *groConn {
	c := must(system{}.ListenUDP(netip.MustParseAddrPort("127.0.0.1:0"))).(*groConn)
	t.Cleanup(func() { check(t, c.Close()) })
	check(t, c.SetReadDeadline(time.Now().Add(time.Minute)))
	return c
}
