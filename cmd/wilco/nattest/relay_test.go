//go:build all && linux

package nattest

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// meeting is two agents at home, and a running relay that has allowed them.
type meeting struct {
	internet     *host
	homeA, homeB home
	a, b, r      *agent
	relay        *process
}

func newMeeting(t *testing.T, mapping string) *meeting {
	m := &meeting{internet: newInternet(t)}
	m.homeA, m.homeB = m.internet.home(mapping), m.internet.home(mapping)
	m.a, m.b, m.r = m.homeA.agent(), m.homeB.agent(), m.internet.plug().agent()
	m.relay = m.r.relay(m.a, m.b)
	return m
}

func TestPeersBehindNATsPairAtARelayAndGoDirect(t *testing.T) {
	m := newMeeting(t, punchable)
	ticket := m.b.serveVia(m.r, "--invite").await(`wilco join (\S+)$`)[1]
	const peer = "research"

	// The routers cannot reach each other at first, so that the call begins relayed.
	m.homeA.router.sh("ip route add blackhole %s", m.homeB.router.ip)
	m.a.start("join", ticket, "--name", peer).wantOutput("try: wilco call research ")
	m.a.wantUpper(peer)
	m.a.serve()
	call := m.a.beginSlow(peer)
	m.a.awaitPing(peer, "(relayed, trusts us)")
	m.homeA.router.sh("ip route del blackhole %s", m.homeB.router.ip)
	m.a.awaitPing(peer, "pong from quic "+m.homeB.router.ip)

	m.relay.kill()
	m.b.endSlow(call)
}

func TestOneCommandPunchesAHoleWithoutListening(t *testing.T) {
	m := newMeeting(t, punchable)
	m.b.serveVia(m.r, "--allow", m.a.id)
	m.a.start("ping", m.b.id, "--via", m.r.addr(), "-c", "0", "-i", "200ms").await(`(?s)\(relayed, .*\(direct, `)
}

func TestLargeStreamCrossesNATsThatCannotBePunched(t *testing.T) {
	m := newMeeting(t, unpunchable)
	large := make([]byte, 100<<20)
	rand.Read(large)
	m.b.check(os.WriteFile(filepath.Join(m.b.dir, "large"), large, 0o600))
	server := m.b.serveVia(m.r, "--allow", m.a.id, "--exec", "large=cat large")
	m.a.serveVia(m.r)

	call := m.a.start("call", m.b.id, "large")
	if call.wait() != 0 || call.stdout() != string(large) {
		t.Fatalf("got %d bytes, which are not the %d that were sent", len(call.stdout()), len(large))
	}
	server.await("the link stays relayed")
	m.a.awaitPing(m.b.id, "(relayed, trusts us)")
}

func TestRelayWorksWithoutUDP(t *testing.T) {
	m := newMeeting(t, punchable)
	m.r.dropUDP()
	m.b.serveVia(m.r, "--allow", m.a.id).await(`connected to the relay.*addr="tcp `)
	m.a.wantUpper(m.b.id, "--via", m.r.addr())
}

func TestCallSurvivesBothEndsMovingAtOnce(t *testing.T) {
	m := newMeeting(t, punchable)
	m.b.serveVia(m.r, "--allow", m.a.id)
	m.a.serveVia(m.r)
	call := m.a.beginSlow(m.b.id)
	m.a.awaitPing(m.b.id, "direct")
	m.internet.moveAll(m.homeA, m.homeB)
	m.a.awaitPing(m.b.id, "pong from quic "+m.homeB.router.ip)
	m.b.endSlow(call)
}

// The links to the relay, and so the relayed link, outlive the move. Nothing but a
// ping then gives the relay cause to say where it sees each end now.
func TestRelayedLinkGoesDirectFromWhereItsEndsHaveMoved(t *testing.T) {
	m := newMeeting(t, punchable)
	m.homeA.router.sh("ip route add blackhole %s", m.homeB.router.ip)
	m.b.serveVia(m.r, "--allow", m.a.id)
	m.a.serveVia(m.r)
	m.a.awaitPing(m.b.id, "relayed")
	// Only the routers move, so that no write fails on either host.
	m.homeA.router.moveTo(m.internet.nextIP())
	m.homeB.router.moveTo(m.internet.nextIP())
	m.a.awaitPing(m.b.id, "pong from quic "+m.homeB.router.ip)
}

func TestPeersAreReachableWithin10sOfTheRelaysReturn(t *testing.T) {
	m := newMeeting(t, unpunchable)
	server := m.b.serveVia(m.r, "--allow", m.a.id)
	m.a.serveVia(m.r)
	call := m.a.beginSlow(m.b.id)

	m.relay.kill()
	down := time.After(30 * time.Second)
	m.a.start("doctor", "--via", m.r.addr()).want(1, "PROBLEM +the relay .* is down")
	<-down
	m.r.check(os.Remove(filepath.Join(m.r.dir, "addresses"))) // The peers must come by themselves.
	m.r.relay(m.a, m.b)
	back := time.Now()
	m.a.awaitPing(m.b.id, "relayed")
	if took := time.Since(back); took > 10*time.Second {
		t.Errorf("reachable after %v", took)
	} else {
		t.Logf("reachable after %v", took)
	}
	m.b.endSlow(call)
	if warnings := strings.Count(server.stderr(), "level=WARN"); warnings == 0 || warnings > 5 {
		t.Errorf("the outage drew %d warnings", warnings)
	}
}
