package transport

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/transport/sim"
)

func TestLinkOnTCPMovesToQUICWhenThatWorks(t *testing.T) {
	for _, blocked := range []time.Duration{0, time.Minute} {
		t.Run(blocked.String(), func(t *testing.T) {
			simulate(t, func(w world) {
				w.Carry(sim.TCP)
				a, b := w.start(ipA), w.start(ipB)
				w.SetName("b.test", ipB)
				tcp, back := must(a.Link(w.Context(), b.at("b.test"))), <-b.linked
				tcp.Hold()
				time.Sleep(blocked)
				w.Carry(sim.UDP | sim.TCP)
				w.takes(0, blocked+2*handoverTime, func() { <-b.linked })
				time.Sleep(time.Minute)
				for _, addr := range []string{a.find(b).Addr(), b.find(a).Addr()} {
					if !strings.HasPrefix(addr, "quic ") {
						w.Errorf("the best link is by %s", addr)
					}
				}
				if check(w, tcp.Err()); !tcp.Superseded() || !back.Superseded() {
					w.Error("calls are not told to move")
				}
				tcp.Release()
				w.takes(0, handoverTime, func() { <-tcp.Done() })
				if n := len(a.Links()); n != 1 {
					w.Errorf("%d links", n)
				}
			})
		})
	}
}

func TestAddressForTCPAloneStaysOnTCP(t *testing.T) {
	simulate(t, func(w world) {
		w.Carry(sim.UDP | sim.TCP)
		a, b := w.start(ipA), w.start(ipB)
		l := must(a.Link(w.Context(), must(ParseAddress("/ip4/"+ipB+"/tcp/4710/p2p/"+b.ID().String()))))
		time.Sleep(time.Minute)
		if a.find(b) != l {
			w.Error("the link was replaced")
		}
	})
}

func TestLinkToARelayMovesToQUICAndCutsNoCircuit(t *testing.T) {
	simulate(t, func(w world) {
		w.Carry(sim.TCP)
		relay, a, b := w.apart()
		relayed := a.find(b)
		w.Carry(sim.UDP | sim.TCP)
		time.Sleep(5 * time.Minute)
		check(w, relayed.Err())
		relayed.Close(nil)
		time.Sleep(time.Minute)
		for _, l := range relay.Links() {
			if l.kind() != OverQUIC {
				w.Errorf("the relay still has a link by %s", l.Addr())
			}
		}
		a.find(b)
	})
}

// replacedInMidBody returns when a's link on TCP has ended for one on QUIC, with
// most of body still to go over a narrow path.
func (w world) replacedInMidBody(body []byte) (a, b *process) {
	w.Carry(sim.TCP)
	a, b, tcp, _ := w.pair()
	tcp.Hold()
	w.Carry(sim.UDP | sim.TCP)
	<-b.linked
	letNetworkDrain()
	w.Set(sim.Conditions{Latency: latency, BitsPerSecond: 200_000})
	send(w, tcp, body)
	tcp.Release() // as does a call that leaves its request running
	<-tcp.Done()
	wantError(w, tcp.Err(), errSuperseded)
	return a, b
}

func TestReplacedLinkDeliversTheBodyThatItWasCarrying(t *testing.T) {
	simulate(t, func(w world) {
		body := pattern(2 << 20)
		_, b := w.replacedInMidBody(body)
		if d := <-b.got; d.err != nil || !bytes.Equal(d.body, body) {
			w.Errorf("got %d bytes, and %v", len(d.body), d.err)
		}
	})
}

func TestReplacedLinkIsNotKeptForAPeerThatIsGone(t *testing.T) {
	simulate(t, func(w world) {
		a, _ := w.replacedInMidBody(pattern(2 << 20))
		tcp := <-a.linked
		w.Partition(ipA, ipB)
		w.takes(0, 2*idleDeadAfter, func() { <-tcp.hungUp })
	})
}

func TestCloseDoesNotWaitForAReplacedLinkToEmpty(t *testing.T) {
	simulate(t, func(w world) {
		a, _ := w.replacedInMidBody(pattern(2 << 20))
		w.takes(0, 2*flushLinger, func() { check(w, a.Close()) })
	})
}
