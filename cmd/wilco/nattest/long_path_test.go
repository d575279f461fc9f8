//go:build all && linux

package nattest

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// The simulated network loses no TCP segment, so this test asks the kernel's TCP.
func TestCallCrossesARoundTripOfThreeSecondsWithLoss(t *testing.T) {
	for _, carrier := range []string{"quic", "tcp"} {
		t.Run(carrier, func(t *testing.T) {
			t.Parallel()
			a, b := newHost(t).agent(), newHost(t).agent()
			near, far := a.tunnel("198.51.100.1"), b.tunnel("198.51.100.2")
			const latency, loss = 1500 * time.Millisecond, 0.05
			go carry(near, far, latency, loss)
			go carry(far, near, latency, loss)
			at := "/ip4/" + b.ip + "/udp/4710/quic-v1/p2p/" + b.id
			if carrier == "tcp" {
				b.dropUDP()
				at = b.addr()
			}
			b.serve("--allow", a.id, "--exec", "silent=echo >> starts; sleep 5; tr a-z A-Z")
			begun := time.Now()
			a.start("call", at, "silent", strings.Repeat("x", 4000)).wantOutput("^" + strings.Repeat("X", 4000) + "$")
			t.Logf("the call took %v, 5 s of it in the handler", time.Since(begun).Round(100*time.Millisecond))
			if starts := len(b.read("starts")); starts != 1 {
				t.Errorf("the handler started %d times", starts)
			}
		})
	}
}

// tunnel gives h an interface whose packets are read from and written to the file.
func (h *host) tunnel(ip string) *os.File {
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	h.check(err)
	request, err := unix.NewIfreq(h.netns)
	h.check(err)
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	h.check(unix.IoctlIfreq(fd, unix.TUNSETIFF, request))
	tun := os.NewFile(uintptr(fd), h.netns)
	h.t.Cleanup(func() { h.check(tun.Close()) })
	h.must(exec.Command("ip", "link", "set", h.netns, "netns", h.netns, "name", "eth0"))
	h.ip = ip
	h.sh("ip addr add %s/24 dev eth0; ip link set eth0 up", ip)
	return tun
}

// carry passes packets on in order, late and not all, until from is closed.
func carry(from, to *os.File, latency time.Duration, loss float64) {
	type packet struct {
		data []byte
		due  time.Time
	}
	underWay := make(chan packet, 1024)
	defer close(underWay)
	go func() {
		for p := range underWay {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.data) // Then it is lost too.
		}
	}()
	for random := rand.New(rand.NewPCG(1, 1)); ; {
		data := make([]byte, 1500)
		n, err := from.Read(data)
		if err != nil {
			return
		}
		if random.Float64() >= loss {
			underWay <- packet{data[:n], time.Now().Add(latency)}
		}
	}
}
