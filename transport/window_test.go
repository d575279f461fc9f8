package transport

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport/sim"
)

// onYamux runs a test over each kind of link that has a window of its own.
func onYamux(t *testing.T, path sim.Conditions, test func(w world, l *Link, b *process)) {
	patient := func(_ *process, c *Config) { c.DialTimeout = time.Minute }
	t.Run("relayed", func(t *testing.T) {
		simulate(t, func(w world) {
			w.Carry(sim.TCP) // The narrow path has room to queue hardly any UDP packets.
			w.Set(path)
			_, a, b := w.apart(stayRelayed, patient)
			time.Sleep(time.Minute) // for b to reach the relay
			test(w, a.linkTo(b), b)
		})
	})
	t.Run("tcp", func(t *testing.T) {
		simulate(t, func(w world) {
			w.Carry(sim.TCP)
			w.Set(path)
			a, b := w.start(ipA, patient), w.start(ipB)
			test(w, a.linkTo(b), b)
		})
	})
}

// narrowPath needs most of the grace to carry the window of one yamux stream.
var narrowPath = sim.Conditions{Latency: 500 * time.Millisecond, BitsPerSecond: 48_000}

func sendRequest(ctx context.Context, l *Link, size int) error {
	return l.Send(ctx, &protocol.Request{
		ID: protocol.NewID(), Ledger: l.Hello().Ledger, Op: "op", Attempt: 1, Stamp: l.Stamp(), Remaining: protocol.ToMillis(time.Hour),
	}, pattern(size))
}

func TestBurstOfRequestsArrivesFresh(t *testing.T) {
	for name, size := range map[string]int{"small": protocol.MaxSmallBody / 2, "bulk": 2 * protocol.MaxSmallBody} {
		t.Run(name, func(t *testing.T) {
			onYamux(t, narrowPath, func(w world, l *Link, b *process) {
				b.skipBody.Store(true) // Each is then delivered when its header arrives.
				count := (1 << 20) / size
				var senders sync.WaitGroup
				defer senders.Wait()
				for range count {
					senders.Go(func() {
						if err := sendRequest(w.Context(), l, size); err != nil {
							w.Error(err)
						}
					})
				}
				var oldest time.Duration
				for range count {
					select {
					case got := <-b.got:
						age := got.link.newStamp() - got.frame.(*protocol.Request).Stamp
						oldest = max(oldest, time.Duration(age)*time.Millisecond)
					case <-l.Done():
						w.Fatal(l.Err())
					}
				}
				if oldest > protocol.DefaultGrace/2 { // The answers may need the other half.
					w.Errorf("a stamp was %v old when it arrived", oldest)
				}
			})
		})
	}
}

func TestFullWindowHoldsBackRequestsButNoCancel(t *testing.T) {
	onYamux(t, narrowPath, func(w world, l *Link, _ *process) {
		ctx, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		var err error
		for err == nil {
			err = sendRequest(ctx, l, protocol.MaxSmallBody)
		}
		if !errors.Is(err, context.DeadlineExceeded) {
			w.Fatal(err)
		}
		time.Sleep(10 * time.Second)
		if !l.Backlogged() {
			w.Error("the link is not backlogged, so calls would send their requests again")
		}
		w.takes(0, time.Millisecond, func() {
			check(w, l.Send(w.Context(), &protocol.Cancel{ID: protocol.NewID(), Ledger: l.Hello().Ledger}, nil))
		})
	})
}

func TestWindowDoesNotDelayAQuickPath(t *testing.T) {
	onYamux(t, sim.Conditions{Latency: latency}, func(w world, l *Link, _ *process) {
		w.takes(0, time.Millisecond, func() {
			for range 12 { // as much as yamux takes without waiting
				check(w, sendRequest(w.Context(), l, protocol.MaxSmallBody))
			}
		})
	})
}

func TestWindowGrowsToFillAQuickPath(t *testing.T) {
	onYamux(t, sim.Conditions{Latency: latency}, func(w world, l *Link, b *process) {
		send(w, l, pattern(1<<20))
		<-b.got
		letNetworkDrain()
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.flight.limit < 8<<20 {
			w.Errorf("the window is only %d bytes", l.flight.limit)
		}
	})
}
