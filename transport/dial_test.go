package transport

import (
	"context"
	"errors"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport/sim"
)

func TestWaitersShareOneDial(t *testing.T) {
	simulate(t, func(w world) {
		a, b := w.start(ipA), w.start(ipB)
		var waiters sync.WaitGroup
		for range 100 {
			waiters.Go(func() { a.linkTo(b) })
		}
		w.takes(0, 4*latency+time.Millisecond, waiters.Wait) // Two round trips.
		time.Sleep(time.Second)
		if len(b.linked) != 1 {
			w.Errorf("%d links", len(b.linked))
		}
	})
}

func TestPeersThatDialEachOtherAtOnceLoseNoLink(t *testing.T) {
	for seed := range uint64(30) {
		simulate(t, func(w world) {
			w.Network = sim.New(seed)
			w.Set(sim.Conditions{Latency: latency, Jitter: time.Duration(seed) * time.Millisecond})
			a, b := w.start(ipA), w.start(ipB)
			var ab, ba *Link
			var both sync.WaitGroup
			both.Go(func() { ab = a.linkTo(b) })
			both.Go(func() { ba = b.linkTo(a) })
			both.Wait()
			time.Sleep(time.Second)
			check(w, errors.Join(ab.Err(), ba.Err()))
		})
	}
}

func TestInboundLinkEndsADial(t *testing.T) {
	simulate(t, func(w world) {
		a, b := w.start(ipA), w.start(ipB)
		time.AfterFunc(time.Second, func() { b.linkTo(a) })
		w.takes(time.Second, time.Second+4*latency, func() { must(a.Link(w.Context(), b.at(ipC))) })
		letNetworkDrain()
	})
}

func TestWaiterWithANewAddressGetsItTried(t *testing.T) {
	simulate(t, func(w world) {
		a, b := w.start(ipA), w.start(ipB)
		time.AfterFunc(time.Second, func() { a.linkTo(b) })
		w.takes(time.Second, time.Second+5*latency, func() { must(a.Link(w.Context(), b.at(ipC))) })
	})
}

func TestDeadAddressFailsInThreeSecondsAndLeavesNoBackoff(t *testing.T) {
	simulate(t, func(w world) {
		a, b, c := w.start(ipA), w.start(ipB), w.start(ipC)
		w.Partition(ipA, ipB)
		for range 110 { // More than trip libp2p's black-hole detector.
			w.takes(defaultDialTimeout, defaultDialTimeout+latency, func() {
				_, err := a.Link(w.Context(), b.address())
				wantError(w, err, protocol.Unreachable, "quic 10.0.0.2:4710: no answer in 3s", "tcp 10.0.0.2:4710: connection refused")
				if errors.Is(err, context.DeadlineExceeded) {
					w.Error("a dial's timeout looks like the caller's deadline")
				}
			})
		}
		w.HealAll()
		w.takes(0, 10*latency, func() { a.linkTo(b); a.linkTo(c) })
	})
}

func TestDialsToOnePeerAreSpaced(t *testing.T) {
	simulate(t, func(w world) {
		a, b := w.start(ipA), w.start(ipB)
		w.takes(10*dialSpacing, 11*dialSpacing, func() {
			for range 11 {
				_, err := a.Link(w.Context(), b.at("nowhere.test"))
				wantError(w, err, protocol.Unreachable, "no such host")
			}
		})
	})
}

func TestLinkRefusesAtOnceWhatItCannotDial(t *testing.T) {
	simulate(t, func(w world) {
		a, b := w.start(ipA), w.start(ipB)
		w.takes(0, 0, func() {
			_, err := a.Link(w.Context(), Address{Peer: b.ID()})
			wantError(w, err, protocol.Unreachable)
			wantError(w, err, ErrNoAddress)
			_, err = a.Link(w.Context(), a.address())
			wantError(w, err, protocol.BadRequest, "own ID")
			ended, cancel := context.WithCancel(w.Context())
			cancel()
			_, err = a.Link(ended, b.address())
			wantError(w, err, context.Canceled)
		})
	})
}

func TestAnotherIdentityIsNamed(t *testing.T) {
	onBoth(t, func(w world) {
		a, b, c := w.start(ipA), w.start(ipB), w.start(ipC)
		_, err := a.Link(w.Context(), b.at(ipC))
		wantError(w, err, protocol.WrongPeer, c.ID().String())
		if len(c.linked) != 0 {
			w.Error("the wrong peer got a link")
		}
	})
}

func TestAnotherIdentityAtARememberedAddressIsNotFinal(t *testing.T) {
	simulate(t, func(w world) {
		a, b, ab, _ := w.pair()
		check(w, b.Close())
		<-ab.Done()
		successor := w.start(ipB)
		_, err := a.Link(w.Context(), Address{Peer: b.ID()})
		wantError(w, err, protocol.Unreachable, successor.ID().String())
		if errors.Is(err, protocol.WrongPeer) {
			w.Error("a stale entry of the book ends the retries")
		}
	})
}

func TestTCPIsTheFallback(t *testing.T) {
	simulate(t, func(w world) {
		w.Carry(sim.UDP | sim.TCP)
		a, b, c := w.start(ipA), w.start(ipB), w.start(ipC)
		if addr := a.linkTo(b).Addr(); addr != "quic 10.0.0.2:4710" {
			w.Errorf("linked by %s", addr)
		}
		w.Carry(sim.TCP)
		w.takes(fallbackDelay, fallbackDelay+10*latency, func() {
			if addr := a.linkTo(c).Addr(); addr != "tcp 10.0.0.3:4710" {
				w.Errorf("without UDP, linked by %s", addr)
			}
		})
	})
}

func TestNamesAreResolvedAtEachDial(t *testing.T) {
	simulate(t, func(w world) {
		a, b := w.start(ipA), w.start(ipB)
		w.SetName("b.test", "10.0.0.9", ipB)
		l := must(a.Link(w.Context(), b.at("b.test")))
		check(w, b.Close())
		<-l.Done()
		w.start(ipC, as(b))
		w.SetName("b.test", ipC)
		if addr := must(a.Link(w.Context(), Address{Peer: b.ID()})).Addr(); addr != "quic 10.0.0.3:4710" {
			w.Errorf("linked by %s", addr)
		}
	})
}

func TestProcessesWithOneIdentityEachHaveTheirOwnLink(t *testing.T) {
	simulate(t, func(w world) {
		a, b, _, ba := w.pair()
		for range 20 { // More than libp2p allows one peer or one address.
			caller := w.start(ipA, as(a), callerOnly)
			send(w, caller.linkTo(b), nil)
			send(w, (<-b.got).link, []byte("yours"))
			<-caller.got
		}
		if len(b.Links()) != 21 || len(a.got) != 0 {
			w.Errorf("%d links; the server got %d answers", len(b.Links()), len(a.got))
		}
		if b.linkTo(a) != ba {
			w.Error("a process that only calls was chosen")
		}
		ba.Close(nil)
		if l := must(b.Link(w.Context(), Address{Peer: a.ID()})); !l.serves() {
			w.Error("the callers' links stood in for a dial")
		}
		if known := b.book.lookup(a.ID()); len(known) != 2 {
			w.Errorf("the book has %v", known)
		}
	})
}

func TestDialledProcessThatDoesNotServeIsReturnedAndReused(t *testing.T) {
	simulate(t, func(w world) {
		a, b, ab, _ := w.pair(callerOnly, on(ipB))
		if ab.serves() || a.linkTo(b) != ab || len(a.book.lookup(b.ID())) != 0 {
			w.Error("it serves, was dialled twice or was remembered")
		}
	})
}

func TestRestartOnTheSamePortShowsAtTheFirstProbe(t *testing.T) {
	simulate(t, func(w world) {
		a, b, ab, _ := w.pair()
		time.Sleep(time.Second)
		b.kill()
		b = w.start(ipB, as(b))
		w.takes(0, 3*latency, func() {
			_, err := ab.Ping(w.Context())
			wantError(w, err, protocol.Unreachable, "stateless reset")
		})
		if a.linkTo(b).Hello().Ledger != b.ledger {
			w.Error("linked to the dead process")
		}
	})
}

func TestNewLinkProbesAFewOlderOnesAtOnce(t *testing.T) {
	simulate(t, func(w world) {
		a, b := w.start(ipA), w.start(ipB)
		for range 2 * maxProbedLinks {
			w.start(ipB, as(b), on(":0")).linkTo(a)
		}
		time.Sleep(time.Second)
		w.Partition(ipA, ipB)
		w.start(ipC, as(b)).linkTo(a)
		time.Sleep(2 * time.Second)
		if open := len(a.Links()); open != maxProbedLinks+1 {
			w.Errorf("%d links are open", open)
		}
	})
}

func TestRestartedNodeFindsItsCallersFromANewPort(t *testing.T) {
	book := withBook(filepath.Join(t.TempDir(), "book"))
	simulate(t, func(w world) {
		a, b, old, _ := w.pair(book)
		letNetworkDrain()
		b.kill()
		w.Partition(ipA, ipB)
		b = w.start(ipB, as(b), on(ipB+":5000"), book)
		b.Reconnect()
		time.Sleep(defaultDialTimeout + time.Millisecond) // The first round fails.
		w.HealAll()
		<-a.linked
		fresh := <-a.linked
		w.takes(0, 2*time.Second, func() { <-old.Done() })
		if l := must(a.Link(w.Context(), Address{Peer: b.ID()})); l != fresh {
			w.Errorf("linked by %s", l.Addr())
		}
		if first := a.book.lookup(b.ID())[0]; first.String() != "quic 10.0.0.2:5000" {
			w.Errorf("the book begins with %v", first)
		}
	})
}

func TestReconnectPassesOverDistrustedAndLongUnseenPeers(t *testing.T) {
	simulate(t, func(w world) {
		a, _, ab, _ := w.pair()
		ab.Close(nil)
		for _, distrust := range []bool{true, false} {
			a.distrust.Store(distrust)
			a.Reconnect()
			time.Sleep(time.Minute)
			if len(a.Links()) != 0 {
				w.Errorf("dialled; distrusted: %v", distrust)
			}
			a.book.learn(ab.Peer(), nil, time.Now().Add(-reconnectWindow))
		}
	})
}
