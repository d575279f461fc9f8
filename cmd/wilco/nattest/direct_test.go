//go:build all && linux

package nattest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestCallsWorkOverTCPWithUDPDropped(t *testing.T) {
	internet := newInternet(t)
	a, b := internet.home(punchable).agent(), internet.plug().agent()
	b.dropUDP()
	b.serve("--allow", a.id)
	a.wantUpper(b.addr())
	a.awaitPing(b.addr(), "pong from tcp ")
	a.start("doctor", b.addr()).want(1, "PROBLEM +UDP is blocked")
}

func TestRunningCallMovesFromTCPToQUIC(t *testing.T) {
	internet := newInternet(t)
	a, b := internet.plug().agent(), internet.plug().agent()
	b.dropUDP()
	b.serve("--allow", a.id)
	caller := a.serve()
	call := a.beginSlow(b.addr())
	a.awaitPing(b.id, "pong from tcp ")
	b.nft("delete table inet firewall")
	caller.await(`link closed.*addr="tcp .*a better link took its place`)
	a.awaitPing(b.id, "pong from quic ")
	b.endSlow(call)
}

func TestCallSurvivesAChangeOfAddress(t *testing.T) {
	for _, mover := range []string{"caller", "receiver"} {
		t.Run(mover, func(t *testing.T) {
			internet := newInternet(t)
			a, b := internet.plug().agent(), internet.plug().agent()
			b.serve("--allow", a.id)
			a.serve()
			call := a.beginSlow(b.addr())
			map[string]*agent{"caller": a, "receiver": b}[mover].moveTo(internet.nextIP())
			b.endSlow(call)
		})
	}
}

func TestFiftyNodesBehindOneAddressAreServed(t *testing.T) {
	internet := newInternet(t)
	office, hub, outsider := internet.home(unpunchable), internet.plug().agent(), internet.plug().agent()
	var nodes []*agent
	allowed := outsider.id
	for range 50 {
		nodes = append(nodes, office.agent())
		allowed += " " + nodes[len(nodes)-1].id
	}
	hub.check(os.WriteFile(filepath.Join(hub.dir, "wilco.toml"), []byte("relay = true"), 0o600))
	hub.serve("--allow", allowed)
	for _, n := range nodes {
		n.serveVia(hub, "--listen", ":0", "--ledger", "memory", "--allow", hub.id, "--allow", outsider.id)
	}
	for _, n := range nodes {
		n.wantUpper(hub.id)
		hub.wantUpper(n.id)
		outsider.wantUpper(n.id, "--via", hub.addr())
	}
}

func TestConnectFollowsADNSNameOverIPv6(t *testing.T) {
	internet := newInternet(t)
	spoke, hub := internet.plug().agent(), internet.plug().agent()
	hosts := filepath.Join(spoke.dir, "hosts")
	place := func(a *agent, ip string) { a.sh("ip addr flush dev eth0; ip addr add %s/64 dev eth0 nodad", ip) }
	place(spoke, "2001:db8::1")
	for i, ip := range []string{"2001:db8::2", "2001:db8::3"} {
		place(hub, ip)
		spoke.check(os.WriteFile(hosts, []byte(ip+" hub.example\n"), 0o600))
		spoke.hosts = hosts
		if i == 0 {
			spoke.serve("--connect", hub.id+"@hub.example", "--allow", hub.id)
		}
		hub.check(os.RemoveAll(filepath.Join(hub.dir, "addresses"))) // It waits to be dialled.
		server := hub.serve()
		hub.awaitPing(spoke.id, "pong from quic [2001:db8::1]:4710")
		hub.wantUpper(spoke.id)
		server.kill()
	}
}

func TestAnnouncedAddressReachesAHostThatCannotSeeIt(t *testing.T) {
	internet := newInternet(t)
	cloud, a := internet.home(punchable), internet.plug().agent()
	cloud.router.nft(`insert rule ip router through ct status dnat accept
		table ip cloud { chain in { type nat hook prerouting priority dstnat; iifname "eth0" dnat to ` + cloud.ip + `; }; }`)
	server := cloud.agent().serve("--allow", a.id, "--announce", cloud.router.ip)
	a.wantUpper(server.await(`^try: wilco call (\S+)`)[1])
}

func TestLANFindsPeersAndTrustsNone(t *testing.T) {
	lan := newInternet(t)
	a, b, stranger := lan.plug().agent(), lan.plug().agent(), lan.plug().agent()
	b.serve("--lan", "--allow", a.id)
	a.start("ping", b.id, "-c", "1").want(3, "no address is known")
	a.wantUpper(b.id, "--lan")
	stranger.awaitPing(b.id, "(direct, does not trust us)", "--lan")
	stranger.start("call", b.id, "upper", "hello", "--lan").want(3, "^$")

	b.moveTo(lan.nextIP())
	stranger.awaitPing(b.id, "pong from quic "+b.ip, "--lan")
}

func TestNoMulticastGivesOneWarning(t *testing.T) {
	lan := newInternet(t)
	a, b := lan.plug().agent(), lan.plug().agent()
	b.sh("ip link set eth0 multicast off")
	server := b.serve("--lan", "--allow", a.id)
	b.moveTo(lan.nextIP())
	server.await("addresses have changed")
	a.wantUpper(b.addr())
	if log := server.stderr(); strings.Count(log, "multicast") != 1 || strings.Count(log, "level=WARN") != 1 || strings.Contains(log, "zeroconf") {
		t.Error("want one warning")
	}
	b.start("doctor", "--lan").want(1, "PROBLEM +--lan cannot work here")
}
