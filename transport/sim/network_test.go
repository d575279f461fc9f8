package sim_test

import (
	"net"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wilco-p2p/wilco/transport/sim"
)

const ipA, ipB = "10.0.0.1", "10.0.0.2"

func listen(t *testing.T, e *sim.Endpoint) net.PacketConn {
	t.Helper()
	socket, err := e.ListenUDP(netip.MustParseAddrPort("0.0.0.0:1"))
	if err != nil {
		t.Fatal(err)
	}
	return socket
}

// volley sends 100 numbered packets of 125 bytes to ipB, and returns the numbers
// that arrive and how long the last one took.
func volley(from, to net.PacketConn) (arrived []byte, took time.Duration) {
	start, packet := time.Now(), make([]byte, 125)
	for packet[0] = 0; packet[0] < 100; packet[0]++ {
		_, _ = from.WriteTo(packet, &net.UDPAddr{IP: net.ParseIP(ipB), Port: 1})
	}
	_ = to.SetReadDeadline(start.Add(time.Minute))
	for {
		if _, _, err := to.ReadFrom(packet); err != nil {
			return arrived, took
		}
		arrived, took = append(arrived, packet[0]), time.Since(start)
	}
}

func TestLatencyAndBandwidthAddUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := sim.New(1)
		n.Set(sim.Conditions{Loss: 1})
		n.SetBetween(ipB, ipA, sim.Conditions{Latency: time.Second, BitsPerSecond: 1e6})
		arrived, took := volley(listen(t, n.Endpoint(ipA)), listen(t, n.Endpoint(ipB)))
		if len(arrived) != 100 || !slices.IsSorted(arrived) || took != 1100*time.Millisecond {
			t.Errorf("%v arrived in %v", arrived, took)
		}
	})
}

func TestSeedDecidesLossAndOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		run := func(seed uint64) []byte {
			n := sim.New(seed)
			n.Set(sim.Conditions{Jitter: time.Second, Loss: 0.5})
			arrived, _ := volley(listen(t, n.Endpoint(ipA)), listen(t, n.Endpoint(ipB)))
			return arrived
		}
		got := run(1)
		if len(got) < 30 || len(got) > 70 || slices.IsSorted(got) || !slices.Equal(got, run(1)) || slices.Equal(got, run(2)) {
			t.Errorf("seed 1 gave %v, then %v; seed 2 gave %v", got, run(1), run(2))
		}
	})
}

func TestPartitionAndKillSilenceAPath(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := sim.New(1)
		a, b := n.Endpoint(ipA), n.Endpoint(ipB)
		from, to := listen(t, a), listen(t, b)
		for _, step := range []struct {
			name string
			do   func()
			want int
		}{
			{"partition", func() { n.Partition(ipB, ipA) }, 0},
			{"heal", func() { n.Heal(ipA, ipB) }, 100},
			{"kill the receiver", b.Kill, 0},
			{"take its port", func() { dead := to; to = listen(t, n.Endpoint(ipB)); _ = dead.Close() }, 100},
			{"kill the sender", a.Kill, 0},
		} {
			step.do()
			if arrived, _ := volley(from, to); len(arrived) != step.want {
				t.Errorf("%s: %d packets arrived", step.name, len(arrived))
			}
		}
	})
}
