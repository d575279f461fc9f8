package transport

import (
	"net"
	"net/netip"
	"slices"
	"sync"
	"testing"
)

// linkBy links over real sockets with one protocol alone.
func linkBy(t testing.TB, a, b *process, tcp bool) *Link {
	t.Helper()
	e := endpointsOf(b.address().Addrs)[0]
	e.tcp = tcp
	l, err := a.Link(t.Context(), must(addressOf(b.ID(), e)))
	check(t, err)
	return l
}

func TestRealPortServesQUICAndTCP(t *testing.T) {
	b := startProcess(t, on("localhost:0"))
	for prefix, tcp := range map[string]bool{"quic ": false, "tcp ": true} {
		l := linkBy(t, startProcess(t, callerOnly), b, tcp)
		send(t, l, pattern(100<<10))
		if d := <-b.got; len(d.body) != 100<<10 || l.Addr() != prefix+b.Addrs()[0] {
			t.Errorf("got %d bytes by %s", len(d.body), l.Addr())
		}
	}
}

func TestTakenPortIsAnErrorAndNothingStaysBound(t *testing.T) {
	taken := startProcess(t, on("/ip4/127.0.0.1/tcp/0"))
	_, err := Start(Config{Identity: taken.config.Identity, Handler: taken, Listen: taken.Addrs()})
	wantError(t, err, nil, taken.Addrs()[0], "the port is taken")

	simulate(t, func(w world) {
		first := w.start(ipA, on("/ip4/10.0.0.1/tcp/4710"))
		config := first.config
		config.Listen = []string{ipA + ":1", ipA}
		_, err := Start(config)
		wantError(w, err, nil, "the port is taken")
		check(w, first.Close())
		w.start(ipA, on(config.Listen...))
	})
}

func TestBadListenAddressIsNamed(t *testing.T) {
	simulate(t, func(w world) {
		config := w.start(ipA).config
		for _, bad := range []string{"", "4710", ipA + ":70000", ipB, "nowhere.test:1", "/ip4/10.0.0.1/udp/1"} {
			config.Listen = []string{bad}
			_, err := Start(config)
			wantError(w, err, nil, "cannot listen on \""+bad)
		}
	})
}

func TestWildcardIsSpelledOutAndIPv6Works(t *testing.T) {
	simulate(t, func(w world) {
		if addrs := w.start(ipA, on(":4710")).Addrs(); !slices.Equal(addrs, []string{ipA + ":4710"}) {
			w.Errorf("listens on %v", addrs)
		}
		l := w.start("fd00::1", callerOnly).linkTo(w.start("fd00::2", on("[::]:4710")))
		if l.Addr() != "quic [fd00::2]:4710" {
			w.Errorf("linked by %s", l.Addr())
		}
	})
}

// audited is the real network, with a note of every UDP address that is bound.
type audited struct {
	system
	bound *sync.Map
}

func (a audited) ListenUDP(local netip.AddrPort) (net.PacketConn, error) {
	a.bound.Store(local, true)
	return a.system.ListenUDP(local)
}

func TestDiallingLoopbackBindsOnlyLoopbackAndAcceptsNothing(t *testing.T) {
	network := audited{bound: new(sync.Map)}
	a := startProcess(t, callerOnly, func(_ *process, c *Config) { c.Network = network })
	linkBy(t, a, startProcess(t), false)
	for local := range network.bound.Range {
		if !local.(netip.AddrPort).Addr().IsLoopback() {
			t.Errorf("bound %v", local)
		}
	}
	if len(a.Addrs())+len(a.listeners) != 0 {
		t.Errorf("listens on %v", a.Addrs())
	}
}

func TestListeningHostDialsFromItsOwnPort(t *testing.T) {
	a, b := startProcess(t), startProcess(t)
	linkBy(t, a, b, false)
	if seen := (<-b.linked).Addr(); seen != "quic "+a.Addrs()[0] {
		t.Errorf("seen at %s, listening on %v", seen, a.Addrs())
	}
}
