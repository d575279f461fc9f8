package transport

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/pb"

	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport/sim"
)

const ipRelay = "10.0.0.9"

func relaying(_ *process, c *Config)    { c.Relay = true }
func stayRelayed(_ *process, c *Config) { c.StayRelayed = true }
func via(relay *process) option {
	return func(_ *process, c *Config) { c.Via = []Address{relay.address()} }
}

// apart returns a relay, and two of its peers that cannot reach each other.
func (w world) apart(options ...option) (relay, a, b *process) {
	w.Partition(ipA, ipB)
	relay = w.start(ipRelay, relaying)
	a, b = w.start(ipA, append(options, via(relay))...), w.start(ipB, via(relay))
	time.Sleep(time.Second)
	return relay, a, b
}

func (p *process) find(other *process) *Link {
	p.t.Helper()
	l, err := p.Link(p.t.Context(), Address{Peer: other.ID()})
	check(p.t, err)
	return l
}

func TestRelayedLinkOutlastsTheLimitsOfAStockRelay(t *testing.T) {
	onBoth(t, func(w world) {
		_, a, b := w.apart()
		l := a.find(b)
		if !l.Relayed() || l.Addr() != "relay "+ipRelay+":4710" {
			w.Fatalf("the link is by %s", l.Addr())
		}
		time.Sleep(3 * time.Minute)
		body := pattern(1 << 20)
		send(w, l, body)
		if got := <-b.got; !bytes.Equal(got.body, body) || !got.link.Relayed() {
			w.Errorf("got %d bytes by %s", len(got.body), got.link.Addr())
		}
	})
}

func TestRelayedAddressNeedsNoVia(t *testing.T) {
	simulate(t, func(w world) {
		relay, _, b := w.apart()
		w.Partition(ipC, ipB)
		text := b.ID().String() + "@" + relay.address().String()
		if got := b.address().String(); got != text {
			w.Fatalf("the first address is %s, want %s", got, text)
		}
		c := w.start(ipC, callerOnly)
		c.linkTo(b).Close(nil)
		if l := c.find(b); !l.Relayed() { // by the book
			w.Errorf("the link is by %s", l.Addr())
		}
	})
}

func TestReservationIsRenewed(t *testing.T) {
	simulate(t, func(w world) {
		_, a, b := w.apart(callerOnly)
		time.Sleep(reservationLife + 2*time.Minute)
		a.find(b)
	})
}

func TestCircuitsGoToTheProcessThatServes(t *testing.T) {
	simulate(t, func(w world) {
		relay, a, b := w.apart()
		w.start(ipB, as(b), callerOnly, via(relay)).find(a)
		if a.find(b).Hello().Ledger != b.ledger {
			w.Error("reached the process that only calls")
		}
	})
}

func TestRelayedLinkGivesWayToADirectOne(t *testing.T) {
	for name, options := range map[string][]option{"between servers": nil, "from a caller": {callerOnly}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w world) {
				_, a, b := w.apart(options...)
				w.HealAll()
				relayed := a.find(b)
				relayed.Hold()
				time.Sleep(handoverTime / 2) // Until then only punching is tried.
				if direct := a.find(b); !relayed.Superseded() || direct.Relayed() {
					w.Fatalf("the best link is by %s", direct.Addr())
				}
				time.Sleep(time.Minute)
				check(w, relayed.Err())
				relayed.Release()
				w.takes(0, handoverTime, func() { <-relayed.Done() })
				send(w, a.find(b), nil)
				<-b.got
			})
		})
	}
}

func TestLinkGoesDirectWhenAPathOpensLater(t *testing.T) {
	onBoth(t, func(w world) {
		_, a, b := w.apart()
		relayed := a.find(b)
		time.Sleep(time.Minute)
		check(w, relayed.Err())
		w.HealAll()
		w.takes(0, 2*time.Minute, func() { <-relayed.Done() })
		if l := a.find(b); l.Relayed() {
			w.Error("still relayed")
		}
	})
}

func TestLinkToARelayOnTCPByBadLuckDoesNotPreventPunching(t *testing.T) {
	simulate(t, func(w world) {
		w.Carry(sim.TCP)
		_, a, b := w.apart(callerOnly)
		relayed := a.find(b)
		relayed.Hold()
		w.Carry(sim.UDP | sim.TCP)
		if at := relayed.observedAt(); len(at) != 1 || at[0].tcp || at[0].host != ipA {
			w.Errorf("observed at %v", at)
		}
	})
}

func TestStayRelayedMakesNoDirectLink(t *testing.T) {
	simulate(t, func(w world) {
		_, a, b := w.apart(stayRelayed)
		w.HealAll()
		l := a.find(b)
		time.Sleep(time.Minute)
		if a.find(b) != l {
			w.Error("the link was replaced")
		}
	})
}

func TestClosingDeliversWhatIsQueuedOnARelayedLink(t *testing.T) {
	onBoth(t, func(w world) {
		_, a, b := w.apart()
		send(w, a.find(b), pattern(300<<10))
		check(w, a.Close())
		check(w, (<-b.got).err)
	})
}

func TestRelaySaysWhyItGivesNoCircuit(t *testing.T) {
	simulate(t, func(w world) {
		relay, a, b := w.apart()
		why := func(id PeerID, behind Address) error {
			to := must(ParseAddress(id.String() + "@" + behind.String()))
			paths := a.Probe(w.Context(), to)
			return paths[slices.IndexFunc(paths, func(p Path) bool { return p.Kind == OverRelay })].Err
		}
		absent := must(NewIdentity()).ID()
		check(w, why(b.ID(), relay.address()))
		wantError(w, why(absent, relay.address()), ErrNotAtRelay)
		wantError(w, why(absent, w.start(ipC).address()), ErrNoRelay)

		_, err := a.Link(w.Context(), must(ParseAddress(absent.String()+"@"+must(NewIdentity()).String()+"@"+ipC)))
		wantError(w, err, protocol.Unreachable, "the relay cannot be reached")

		open := a.find(b)
		relay.distrust.Store(true)
		relay.Announce()
		w.takes(0, time.Second, func() { <-open.Done() })
		letNetworkDrain() // The link to the relay may outlast its circuit by an instant.
		wantError(w, why(b.ID(), relay.address()), ErrRelayRefused)
		relay.kill()
		wantError(w, why(b.ID(), relay.address()), ErrRelayDown)
	})
}

func TestRelayRefusalIsToldByItsStatusAndNotByItsText(t *testing.T) {
	simulate(t, func(w world) {
		relay, a, _ := w.apart()
		request := a.linkTo(relay).newHopRequest(w.Context())
		defer request.close()
		err := errors.New("NO_RESERVATION")
		wantError(w, request.explain(err), err)
		request.status = pb.Status_PERMISSION_DENIED
		wantError(w, request.explain(err), ErrNotAtRelay, "has not allowed it")
	})
}

func TestPeersAreReachableSoonAfterTheRelayReturns(t *testing.T) {
	for _, outage := range []time.Duration{0, 30 * time.Second, 2 * time.Minute} {
		t.Run(outage.String(), func(t *testing.T) {
			simulate(t, func(w world) {
				relay, a, b := w.apart()
				relay.kill()
				time.Sleep(outage)
				w.start(ipRelay, relaying, as(relay))
				time.Sleep(keepInterval + time.Second)
				a.find(b)
			})
		})
	}
}

func TestKeptLinkLetsTheHubCallByIDAlone(t *testing.T) {
	simulate(t, func(w world) {
		hub := w.start(ipA, wary)
		w.SetName("hub.example", ipA)
		spoke := w.start(ipB, on(), func(_ *process, c *Config) { c.Connect = []Address{hub.at("hub.example")} })
		first := <-hub.linked
		time.Sleep(time.Minute)
		if hub.find(spoke) != first {
			w.Error("the link was not kept")
		}
		hub.kill()
		time.Sleep(time.Minute)
		hub = w.start(ipC, as(hub))
		w.SetName("hub.example", ipC)
		w.takes(0, maxRedialPause+defaultDialTimeout, func() { <-hub.linked })
		letNetworkDrain()
		hub.find(spoke)
	})
}

func TestAnnouncedAddressesComeFirst(t *testing.T) {
	simulate(t, func(w world) {
		_, b, ab, _ := w.pair(func(_ *process, c *Config) {
			c.Listen, c.Announce = []string{ipB}, []string{ipB + ":4710", " Agent.Example:443 "}
		})
		if got := b.Addrs(); len(got) != 2 || got[1] != "agent.example:443" || ab.Hello().Addrs[2] != "/dns/agent.example/udp/443/quic-v1" {
			w.Errorf("the addresses are %q, and HELLO has %q", got, ab.Hello().Addrs)
		}
	})
}

func TestBadPlacesAreRefused(t *testing.T) {
	identity, other := must(NewIdentity()), must(NewIdentity()).ID()
	behind := must(ParseAddress(other.String() + "@" + identity.String() + "@127.0.0.1"))
	for i, c := range []struct {
		Config
		words string
	}{
		{Config{Announce: []string{":4710"}}, "HOST:PORT"},
		{Config{Announce: []string{"0.0.0.0:4710"}}, "HOST:PORT"},
		{Config{Announce: []string{"host:99999"}}, "65535"},
		{Config{Via: []Address{{Peer: other}}}, "direct address"},
		{Config{Via: []Address{behind}}, "direct address"},
		{Config{Connect: []Address{{Peer: identity.ID()}}}, "own ID"},
		{Config{Listen: []string{behind.Addrs[0].String()}}, "a relay's address"},
	} {
		t.Run(strconv.Itoa(i), func(t *testing.T) {
			c.Identity, c.Handler = identity, new(process)
			_, err := Start(c.Config)
			wantError(t, err, nil, c.words)
		})
	}
}
