package transport

import (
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
