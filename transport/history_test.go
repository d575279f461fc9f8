package transport

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport/sim"
)

// far is a path with a round trip of 3 s, and loss.
var far = sim.Conditions{Latency: 1500 * time.Millisecond, Jitter: 50 * time.Millisecond, Loss: 0.05}

// slowConnect makes a TCP connection take a round trip of far, as a real one would.
type slowConnect struct{ Network }

func (n slowConnect) DialTCP(ctx context.Context, remote netip.AddrPort) (net.Conn, error) {
	if !sleep(ctx, 2*far.Latency) {
		return nil, ctx.Err()
	}
	return n.Network.DialTCP(ctx, remote)
}

func farAway(_ *process, c *Config) { c.Network = slowConnect{c.Network} }

// redial asks for a link as a call does, and returns how many times it had to.
func (p *process) redial(a Address) (*Link, int) {
	p.t.Helper()
	const attempts = 10
	for n := 1; ; n++ {
		l, err := p.Link(context.Background(), a)
		if err == nil {
			return l, n
		}
		if n == attempts {
			p.t.Fatal(err)
		}
	}
}

// wantSteady holds both ends of a link for minutes, and then sends over it.
func (w world) wantSteady(l *Link, to *process) {
	w.Helper()
	l.Hold()
	send(w, l, nil)
	back := (<-to.got).link
	back.Hold()
	time.Sleep(2 * time.Minute)
	check(w, l.Err())
	check(w, back.Err())
	send(w, l, pattern(100<<10))
	check(w, (<-to.got).err)
}

func TestRoundTripOfThreeSecondsWithLossKeepsItsLink(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			for name, carried := range map[string]sim.Protocols{"quic": sim.UDP, "tcp": sim.TCP} {
				start := func(w *world) {
					w.Network = sim.New(seed)
					w.Set(far)
					w.Carry(carried)
				}
				t.Run(name+" direct", func(t *testing.T) {
					simulate(t, func(w world) {
						start(&w)
						a, b := w.start(ipA, farAway), w.start(ipB)
						l, _ := a.redial(b.address())
						w.wantSteady(l, b)
					})
				})
				t.Run(name+" relayed", func(t *testing.T) { // Each leg takes 3 s.
					simulate(t, func(w world) {
						start(&w)
						w.Partition(ipA, ipB)
						relay := w.start(ipRelay, relaying)
						b := w.start(ipB, farAway, via(relay))
						time.Sleep(time.Minute)
						l, _ := w.start(ipA, farAway, callerOnly, via(relay)).redial(Address{Peer: b.ID()})
						w.wantSteady(l, b)
					})
				})
			}
		})
	}
}

func TestDialLimitFollowsThePathUpAndDown(t *testing.T) {
	onBoth(t, func(w world) {
		a, b := w.start(ipA), w.start(ipB)
		relink := func(want bool) {
			w.Helper()
			l, tries := a.redial(b.address())
			if first := tries == 1; first != want {
				w.Errorf("linked at try %d", tries)
			}
			time.Sleep(10 * time.Second)
			if n := len(a.Links()); n != 1 {
				w.Errorf("%d links", n)
			}
			l.Close(nil)
		}
		w.Set(sim.Conditions{Latency: 2 * time.Second})
		relink(false)
		relink(true)
		w.Set(sim.Conditions{Latency: latency})
		relink(true)
		w.Partition(ipA, ipB)
		w.takes(defaultDialTimeout, defaultDialTimeout, func() {
			_, err := a.Link(w.Context(), b.address())
			wantError(w, err, protocol.Unreachable, "no answer in 3s")
		})
	})
}

func TestOneTryReachesAndProbesAFarPeer(t *testing.T) {
	onBoth(t, func(w world) {
		w.Set(sim.Conditions{Latency: far.Latency})
		b := w.start(ipB)
		must(must(w.start(ipA, farAway).LinkPatiently(w.Context(), b.address())).Ping(w.Context()))
		paths := w.start(ipC, farAway).Probe(w.Context(), b.address())
		if (paths[0].Err == nil) == (paths[1].Err == nil) {
			w.Errorf("want the one that is carried, and got %v", paths)
		}
	})
}

func TestProbeGivesUpOnSilence(t *testing.T) {
	onBoth(t, func(w world) {
		a, b := w.start(ipA), w.start(ipB)
		w.Partition(ipA, ipB)
		w.takes(defaultDialTimeout, firstAnswerTimeout, func() {
			wantError(w, a.Probe(w.Context(), b.address())[0].Err, errNoAnswer)
		})
	})
}

func TestAnotherIdentityIsNamedOnASlowPath(t *testing.T) {
	simulate(t, func(w world) {
		w.Set(sim.Conditions{Latency: 2 * time.Second})
		a, b, c := w.start(ipA), w.start(ipB), w.start(ipC)
		_, err := a.LinkPatiently(w.Context(), b.at(ipC))
		wantError(w, err, protocol.WrongPeer, c.ID().String())
	})
}

// cutOff returns how long a held link outlives a partition, which it then heals.
func (w world) cutOff(l *Link) time.Duration {
	letNetworkDrain()
	w.Partition(ipA, ipB)
	defer w.HealAll()
	begun := time.Now()
	l.Hold()
	<-l.Done()
	return time.Since(begun)
}

func TestFalseVerdictDoublesTheLimitForAWhile(t *testing.T) {
	onBoth(t, func(w world) {
		a, b := w.start(ipA), w.start(ipB)
		const base = protocol.DefaultDeadAfter
		for _, want := range []time.Duration{base, 2 * base, 4 * base} {
			if got := w.cutOff(a.linkTo(b)); got != want {
				w.Errorf("judged after %v, want %v", got, want)
			}
		}
		l := a.linkTo(b)
		time.Sleep(3 * raisedHalfLife)
		if got := w.cutOff(l); got != base {
			w.Errorf("minutes later, judged after %v", got)
		}
	})
}

func TestTrueVerdictLeavesTheLimitAlone(t *testing.T) {
	for name, outage := range map[string]func(world, *process) *process{
		"restart":        func(w world, b *process) *process { b.kill(); return w.start(ipB, as(b)) },
		"long partition": func(_ world, b *process) *process { time.Sleep(time.Minute); return b },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w world) {
				a, b, ab, _ := w.pair()
				w.cutOff(ab)
				if got := w.cutOff(a.linkTo(outage(w, b))); got != protocol.DefaultDeadAfter {
					w.Errorf("judged after %v", got)
				}
			})
		})
	}
}

func TestDeadPeerIsNoticedInTwoSecondsAcrossAnOcean(t *testing.T) {
	onBoth(t, func(w world) {
		w.Set(sim.Conditions{Latency: 150 * time.Millisecond})
		_, _, ab, _ := w.pair()
		if got := w.cutOff(ab); got > 2*time.Second {
			w.Errorf("judged after %v", got)
		}
	})
}

func TestOneSlowAnswerIsSoonForgotten(t *testing.T) {
	simulate(t, func(w world) {
		_, _, ab, ba := w.pair()
		for end, l := range map[string]*Link{"dialler": ab, "listener": ba} {
			l.measure(10 * time.Second)
			time.Sleep(2 * protocol.DefaultIdleInterval)
			if got := l.DeadAfter(); got != protocol.DefaultDeadAfter {
				w.Errorf("the %s's limit is %v", end, got)
			}
		}
	})
}

func TestSettingsAreTheLeastLimits(t *testing.T) {
	simulate(t, func(w world) {
		a := w.start(ipA, func(_ *process, c *Config) { c.DeadAfter, c.DialTimeout = 5*time.Second, 20*time.Second })
		b := w.start(ipB)
		if got := w.cutOff(a.linkTo(b)); got != 5*time.Second {
			w.Errorf("judged after %v", got)
		}
		w.Partition(ipA, ipB)
		w.takes(20*time.Second, 20*time.Second, func() {
			_, err := a.Link(w.Context(), b.address())
			wantError(w, err, protocol.Unreachable, "no answer in 20s")
		})
	})
}

// slowHello is a process so busy that its HELLO takes long, though its handshake did not.
type slowHello struct {
	*process
	until time.Time
}

func (p slowHello) Trusted(PeerID) bool {
	time.Sleep(time.Until(p.until))
	return true
}

func TestOverdueHelloStillMakesALinkThatAllowsForTheDelay(t *testing.T) {
	onBoth(t, func(w world) {
		const delay = 5 * time.Second
		a := w.start(ipA)
		b := w.start(ipB, func(p *process, c *Config) { c.Handler = slowHello{p, time.Now().Add(delay)} })
		_, err := a.Link(w.Context(), b.address())
		wantError(w, err, protocol.Unreachable, "no HELLO came in 3s")
		time.Sleep(delay)
		if links := a.Links(); len(links) != 1 || links[0].DeadAfter() < 2*delay {
			w.Errorf("%d links, or too short a limit", len(links))
		}
	})
}

func TestRestartedPeerIsNotAllowedItsPredecessorsSilence(t *testing.T) {
	onBoth(t, func(w world) {
		a, b := w.start(ipA), w.start(ipB)
		for range 3 {
			w.cutOff(a.linkTo(b))
		}
		b.kill()
		if got := w.cutOff(a.linkTo(w.start(ipB, as(b)))); got != protocol.DefaultDeadAfter {
			w.Errorf("judged after %v", got)
		}
	})
}

func TestDialThatSpannedAnOutageDoesNotSlowTheNext(t *testing.T) {
	simulate(t, func(w world) {
		a, b := w.start(ipA), w.start(ipB)
		w.Partition(ipA, ipB)
		time.AfterFunc(2500*time.Millisecond, w.HealAll)
		_, _ = a.Link(w.Context(), b.address()) // The attempt goes on, and wins.
		l := <-a.linked
		if limit := a.dialLimit(b.ID()); limit <= defaultDialTimeout {
			w.Fatalf("the slow dial left the limit at %v", limit)
		}
		w.cutOff(l)
		w.Partition(ipA, ipB)
		w.takes(defaultDialTimeout, defaultDialTimeout, func() {
			_, err := a.Link(w.Context(), b.address())
			wantError(w, err, protocol.Unreachable, "no answer in 3s")
		})
	})
}
