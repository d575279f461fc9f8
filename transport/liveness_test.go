package transport

import (
	"bytes"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport/sim"
)

func TestSilentPeerIsJudgedWithinTwoSeconds(t *testing.T) {
	onBoth(t, func(w world) {
		for _, idle := range []time.Duration{0, 300 * time.Millisecond, 14 * time.Second} {
			a, b := w.start(ipA, on()), w.start(ipB, on(":0"))
			l := a.linkTo(b)
			time.Sleep(idle)
			b.endpoint.Kill()
			l.Hold()
			w.takes(1700*time.Millisecond, 2*time.Second, func() {
				time.Sleep(time.Second)
				if !l.Suspect() {
					w.Error("not suspect after a second of silence")
				}
				<-l.Done()
			})
			wantError(w, l.Err(), protocol.Unreachable, "silent for")
		}
	})
}

func TestBriefHoldsAddUpToAVerdict(t *testing.T) {
	simulate(t, func(w world) {
		_, _, ab, _ := w.pair()
		w.Partition(ipA, ipB)
		for range 4 {
			ab.Hold()
			time.Sleep(100 * time.Millisecond)
			ab.Release()
			time.Sleep(500 * time.Millisecond)
		}
		wantError(w, ab.Err(), protocol.Unreachable)
	})
}

func TestHeldLinkOutlastsMinutesOfQuietAndSomeLoss(t *testing.T) {
	simulate(t, func(w world) {
		_, _, ab, _ := w.pair()
		w.Set(sim.Conditions{Latency: latency, Loss: 0.05})
		ab.Hold()
		time.Sleep(3 * time.Minute)
		check(w, ab.Err())
	})
}

func TestIdleLinkIsProbedRarelyButNotForgotten(t *testing.T) {
	onBoth(t, func(w world) {
		_, _, ab, ba := w.pair()
		must(ab.Ping(w.Context()))
		time.Sleep(time.Second)
		lastRead := ab.lastRead.get()
		time.Sleep(10 * time.Second)
		if ab.lastRead.get() != lastRead {
			w.Error("an idle link chattered")
		}
		time.Sleep(5 * time.Minute)
		check(w, ab.Err())
		if ab.ponged.get() != 0 || !ab.Fresh(ba.Stamp()) || !ba.Fresh(ab.Stamp()) {
			w.Error("the dialler's PINGs alone did not keep both stamps fresh")
		}
		w.Partition(ipA, ipB)
		w.takes(5*time.Second, idleDeadAfter, func() { <-ab.Done() })
	})
}

func TestHubPingsItsIdleLinksTogether(t *testing.T) {
	simulate(t, func(w world) {
		hub := w.start(ipB)
		for range hubPeers {
			w.start(ipA, on()).linkTo(hub)
		}
		time.Sleep(time.Minute)
		moments := map[time.Time]bool{}
		for _, l := range hub.Links() {
			moments[l.opened.Add(l.asked.get())] = true
		}
		if len(hub.Links()) != hubPeers || len(moments) > hubPeers/4 {
			w.Errorf("%d links were last pinged at %d moments", len(hub.Links()), len(moments))
		}
	})
}

func TestAfterItsOwnPauseANodeProbesBeforeItJudges(t *testing.T) {
	w := watch{refresh: protocol.DefaultIdleInterval, deadAfter: protocol.DefaultDeadAfter}
	w.step(0, 0, holding)
	if w.step(w.due, 0, holding) != probe {
		t.Fatal("no probe of a silent link")
	}
	const resumed = time.Minute
	if v := w.step(resumed, 0, holding); v != probe {
		t.Fatalf("verdict %d on waking, want a probe", v)
	}
	for range 10 {
		if now := w.due; w.step(now, 0, holding) == dead {
			if now != resumed+protocol.DefaultDeadAfter {
				t.Errorf("judged %v after waking", now-resumed)
			}
			return
		}
	}
	t.Error("never judged")
}

func TestSixteenMiBAtOneMegabitLooksAliveToBothSides(t *testing.T) {
	onBoth(t, func(w world) {
		_, b, ab, ba := w.pair()
		w.Set(sim.Conditions{Latency: 2 * latency, BitsPerSecond: 1e6})
		ab.Hold()
		ba.Hold()
		body := pattern(protocol.DefaultMaxBody)
		send(w, ab, body)
		for seconds := 0; len(b.got) == 0; seconds++ {
			if !ab.Uploading() || seconds > 180 {
				w.Fatalf("after %d s: uploading %v, error %v", seconds, ab.Uploading(), ab.Err())
			}
			time.Sleep(time.Second)
		}
		if d := <-b.got; !bytes.Equal(d.body, body) {
			w.Fatalf("got %d bytes and %v", len(d.body), d.err)
		}
		time.Sleep(2 * intakeMemory)
		if ab.Err() != nil || ab.Uploading() {
			w.Errorf("afterwards: uploading %v, error %v", ab.Uploading(), ab.Err())
		}
	})
}

func TestPingsStuckBehindSmallFramesRaiseNoAlarm(t *testing.T) {
	for name, between := range map[string]func(){"batched": func() {}, "one a write": synctest.Wait} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(w world) {
				_, b, ab, _ := w.pair()
				w.Set(sim.Conditions{Latency: latency, BitsPerSecond: 1e6})
				ab.Hold()
				const frames = 1000
				for range frames {
					send(w, ab, pattern(1<<10))
					between()
				}
				must(ab.Ping(w.Context()))
				if len(b.got) != frames {
					w.Errorf("%d frames arrived", len(b.got))
				}
			})
		})
	}
}

func TestPatienceFollowsTheRoundTrip(t *testing.T) {
	simulate(t, func(w world) {
		_, _, ab, ba := w.pair()
		for _, rtt := range []time.Duration{must(ab.Ping(w.Context())), ab.RTT(), ba.RTT()} {
			if (rtt - 2*latency).Abs() > time.Millisecond {
				w.Errorf("a round trip of %v", rtt)
			}
		}
		if ab.Patience() != time.Second {
			w.Errorf("patience of %v on a quick link", ab.Patience())
		}
		w.Set(sim.Conditions{Latency: 500 * time.Millisecond})
		for range 5 {
			must(ab.Ping(w.Context()))
		}
		if ab.Patience() < 2*time.Second {
			w.Errorf("patience of %v with round trips of 1 s", ab.Patience())
		}
	})
}

func TestStampsStayFreshOnABusyLinkAndOldOnesDrawANewOne(t *testing.T) {
	simulate(t, func(w world) {
		_, _, ab, ba := w.pair(func(_ *process, c *Config) { c.Grace = 3 * time.Second })
		first := ab.Stamp()
		for range 100 {
			send(w, ab, nil)
			send(w, ba, nil)
			time.Sleep(100 * time.Millisecond)
			if !ba.Fresh(ab.Stamp()) {
				w.Fatal("the newest stamp is stale")
			}
		}
		for _, stamp := range []uint64{0, first, ab.Stamp() + 60_000} {
			before := ab.Stamp()
			if ba.Fresh(stamp) {
				w.Errorf("stamp %d is fresh", stamp)
			}
			time.Sleep(2 * latency)
			if ab.Stamp() == before {
				w.Errorf("no new stamp followed %d", stamp)
			}
		}
	})
}
