package transport

import (
	"net/netip"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/network"

	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport/sim"
)

func TestStrangerIsToldNoAddressesAndNotRememberedUntilTrusted(t *testing.T) {
	simulate(t, func(w world) {
		a, b, ab, _ := w.pair(wary)
		must(ab.Ping(w.Context()))
		if len(ab.Hello().Addrs) != 0 || len(b.book.lookup(a.ID())) != 0 {
			w.Errorf("told %v, remembered at %v", ab.Hello().Addrs, b.book.lookup(a.ID()))
		}
		b.distrust.Store(false)
		b.Announce()
		letNetworkDrain()
		if len(ab.Hello().Addrs) != 2 || len(b.book.lookup(a.ID())) != 2 {
			w.Errorf("once trusted: told %v, remembered at %v", ab.Hello().Addrs, b.book.lookup(a.ID()))
		}
	})
}

func TestAdvertisedAddressesCountOnlyFromATrustedPeerAndNeverAsLoopback(t *testing.T) {
	hello := encode(&protocol.Hello{Version: 1, Ledger: protocol.NewID(), Addrs: []string{
		"/ip4/127.0.0.1/tcp/1", "/ip4/0.0.0.0/tcp/1", "nonsense", "/ip4/10.0.0.7/tcp/1",
	}}, 0)
	for distrust, want := range map[bool]int{true: 1, false: 2} {
		simulate(t, func(w world) {
			b := w.start(ipB)
			b.distrust.Store(distrust)
			s := w.rawStream(w.rawConn(b), hello)
			l := (<-b.linked).want()
			must(s.Write(hello))
			letNetworkDrain()
			if known := b.book.lookup(l.Peer()); len(known) != want {
				w.Errorf("distrusted: %v; the book has %v", distrust, known)
			}
		})
	}
}

func TestStrangersLargeBodyIsAnnouncedButNeverAllocated(t *testing.T) {
	simulate(t, func(w world) {
		_, b, ab, ba := w.pair(wary)
		b.skipBody.Store(true)
		for range 3 * maxBulkStreams { // The node can refuse each of these by name.
			send(w, ab, pattern(protocol.MaxSmallBody+1))
		}
		for range 3 * maxBulkStreams {
			<-b.got
		}
		b.skipBody.Store(false)
		send(w, ab, pattern(maxStrangerBody))
		check(w, (<-b.got).err)
		send(w, ab, pattern(maxStrangerBody+1))
		wantError(w, (<-b.got).err, protocol.TooLarge, "stranger")
		wantError(w, ba.Err(), protocol.TooLarge)
	})
}

func TestPeerThatWeCallIsNoStranger(t *testing.T) {
	simulate(t, func(w world) {
		a, b := w.start(ipA, wary), w.start(ipB, wary)
		ab := a.linkTo(b)
		ba := b.linkTo(a)
		time.Sleep(time.Minute)
		send(w, ab, pattern(100<<10))
		send(w, ba, pattern(100<<10))
		check(w, (<-a.got).err)
		check(w, (<-b.got).err)
	})
}

func TestOnlyStrangersAreRateLimited(t *testing.T) {
	simulate(t, func(w world) {
		_, b, ab, _ := w.pair(wary)
		flood := func() {
			for range strangerBurst + 3*strangerRate {
				ab.Post(&protocol.Ping{})
			}
			must(ab.Ping(w.Context()))
		}
		w.takes(3*time.Second, 4*time.Second, flood)
		b.distrust.Store(false)
		w.takes(0, 10*latency, flood)
	})
}

func TestIdleStrangerIsDropped(t *testing.T) {
	simulate(t, func(w world) {
		_, _, ab, ba := w.pair(wary)
		for range 60 {
			must(ab.Ping(w.Context()))
			time.Sleep(time.Second)
		}
		w.takes(0, strangerIdle, func() { <-ba.Done() })
		wantError(w, ba.Err(), protocol.Unreachable, "idle")
	})
}

// picky trusts one peer.
type picky struct {
	*process
	friend PeerID
}

func (p picky) Trusted(id PeerID) bool { return id == p.friend }

func TestStrangersDisplaceOnlyEachOther(t *testing.T) {
	simulate(t, func(w world) {
		w.Set(sim.Conditions{})
		a, crowd := w.start(ipA), w.start(ipC, callerOnly)
		b := w.start(ipB, func(p *process, c *Config) { c.Handler = picky{p, a.ID()} })
		early := a.linkTo(b)
		var conns []conn
		for range maxStrangers + 2 {
			conns = append(conns, must(crowd.quic.dial(w.Context(), endpointsOf(b.address().Addrs)[0], b.ID())))
			time.Sleep(time.Millisecond)
		}
		for i, c := range conns {
			if c.IsClosed() != (i < 2) {
				w.Errorf("stranger %d closed: %v", i, c.IsClosed())
			}
		}
		must(early.Ping(w.Context()))
		must(w.start(ipA, as(a), callerOnly).linkTo(b).Ping(w.Context()))
	})
}

func TestSilentTCPSocketsKeepNobodyOut(t *testing.T) {
	simulate(t, func(w world) {
		w.Carry(sim.TCP)
		a, b, crowd := w.start(ipA), w.start(ipB), w.Endpoint(ipC)
		for range 2 * maxTCPHandshakes {
			must(crowd.DialTCP(w.Context(), netip.MustParseAddrPort(b.Addrs()[0])))
		}
		letNetworkDrain()
		if n := b.tcp.handshakes.Len(); n != maxTCPHandshakes {
			w.Errorf("%d handshakes are under way", n)
		}
		must(a.linkTo(b).Ping(w.Context()))
	})
}

func TestOnlyStrangersHaveFewWindowsOnTCP(t *testing.T) {
	const window = 256 << 10 // that yamux gives each new stream
	simulate(t, func(w world) {
		w.Carry(sim.TCP)
		b := w.start(ipB)
		for _, stranger := range []bool{false, true} {
			b.distrust.Store(stranger)
			c := w.rawConn(b)
			c.Scope().(*connScope).link.Store(new(Link)) // This end sets itself no limit.
			letNetworkDrain()
			for range maxStrangerWindows / window {
				must(c.OpenStream(w.Context()))
			}
			if letNetworkDrain(); c.IsClosed() {
				w.Fatal("closed within the limit")
			}
			must(c.OpenStream(w.Context()))
			if letNetworkDrain(); c.IsClosed() != stranger {
				w.Errorf("stranger: %v; closed: %v", stranger, c.IsClosed())
			}
		}
	})
}

func TestStrangersWindowsNeverGrow(t *testing.T) {
	simulate(t, func(w world) {
		_, _, ab, ba := w.pair(wary)
		check(w, ab.conn.Scope().ReserveMemory(1, network.ReservationPriorityMedium))
		wantError(w, ba.conn.Scope().ReserveMemory(1, network.ReservationPriorityMedium), network.ErrResourceLimitExceeded)
	})
}
