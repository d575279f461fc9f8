package transport

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport/sim"
)

func TestBodiesOfEverySizeCrossBothWays(t *testing.T) {
	onBoth(t, func(w world) {
		a, b, ab, ba := w.pair()
		for _, size := range []int{0, 1, protocol.MaxSmallBody, protocol.MaxSmallBody + 1, protocol.MaxControlBody + 1, firstAllocation + 1} {
			body := pattern(size)
			send(w, ab, body)
			send(w, ba, body)
			for _, d := range []delivery{<-a.got, <-b.got} {
				if d.err != nil || !bytes.Equal(d.body, body) || size == 0 && d.body != nil {
					w.Errorf("sent %d bytes, got %d and %v", size, len(d.body), d.err)
				}
			}
		}
	})
}

func TestOneRequestsFramesKeepTheirOrderThroughLoss(t *testing.T) {
	for _, size := range []int{100, protocol.MaxSmallBody + 1} {
		simulate(t, func(w world) {
			_, b, ab, _ := w.pair()
			w.Set(sim.Conditions{Latency: latency, Jitter: latency, Loss: 0.05})
			const frames = 30
			f := chunk(protocol.NewID(), 0)
			for f.Seq = 0; f.Seq < frames; f.Seq++ {
				check(w, ab.Send(w.Context(), f, pattern(size)))
			}
			for want := range uint64(frames) {
				if got := (<-b.got).frame.(*protocol.Chunk).Seq; got != want {
					w.Fatalf("%d-byte chunk %d came in place of %d", size, got, want)
				}
			}
		})
	}
}

func TestLongHeaderAndUnreadBodyLeaveTheStreamInStep(t *testing.T) {
	simulate(t, func(w world) {
		_, b, ab, _ := w.pair()
		b.skipBody.Store(true)
		meta := protocol.Meta{"k": strings.Repeat("v", 2*readBuffer)}
		check(w, ab.Send(w.Context(), &protocol.Result{ID: protocol.NewID(), Meta: meta}, pattern(500)))
		if got := (<-b.got).frame.(*protocol.Result); got.Meta["k"] != meta["k"] {
			w.Error("the long header changed on its way")
		}
		must(ab.Ping(w.Context()))
	})
}

func TestBulkStreamsAreBoundedAndCloseWhenIdle(t *testing.T) {
	onBoth(t, func(w world) {
		_, b, ab, ba := w.pair()
		for range 2 {
			for range 3 * maxBulkStreams {
				send(w, ab, pattern(protocol.MaxSmallBody+1))
			}
			for range 3 * maxBulkStreams {
				check(w, (<-b.got).err)
			}
			if n := ba.streams.Load() - 1; n < 1 || n > maxBulkStreams {
				w.Errorf("%d bulk streams are open", n)
			}
			time.Sleep(bulkStreamIdle + time.Second)
			if n := ba.streams.Load() - 1; n != 0 {
				w.Errorf("%d idle bulk streams are open", n)
			}
		}
		check(w, ab.Err())
	})
}

// fill sends until the queue is full, and returns how many frames went in.
func fill(w world, l *Link, body []byte) int {
	for sent := range 1000 {
		ctx, cancel := context.WithTimeout(w.Context(), time.Millisecond)
		err := l.Send(ctx, chunk(protocol.NewID(), sent), body)
		cancel()
		if err != nil {
			wantError(w, err, context.DeadlineExceeded)
			return sent
		}
	}
	w.Fatal("Send never waited")
	return 0
}

func TestFullQueueHoldsSendersBackAndARefusedFrameNeverLeaves(t *testing.T) {
	simulate(t, func(w world) {
		_, b, ab, _ := w.pair()
		w.Partition(ipA, ipB)
		body := pattern(protocol.MaxSmallBody)
		queued := fill(w, ab, body)
		const waiters = 50
		var senders sync.WaitGroup
		for range waiters {
			senders.Go(func() { send(w, ab, body) })
		}
		w.HealAll()
		senders.Wait()
		must(ab.Ping(w.Context()))
		if len(b.got) != queued+waiters {
			w.Errorf("%d frames arrived, of %d that were queued", len(b.got), queued+waiters)
		}
	})
}

func TestBulkBacklogDelaysNoSmallFrame(t *testing.T) {
	simulate(t, func(w world) {
		_, b, ab, _ := w.pair()
		w.Set(sim.Conditions{Latency: latency, BitsPerSecond: 1e6})
		fill(w, ab, pattern(4<<20))
		time.Sleep(2 * time.Second)
		w.takes(0, 500*time.Millisecond, func() {
			send(w, ab, []byte("small"))
			if d := <-b.got; string(d.body) != "small" {
				w.Errorf("got %d bytes first", len(d.body))
			}
		})
	})
}

func TestClosingReleasesWaitingSenders(t *testing.T) {
	simulate(t, func(w world) {
		_, _, ab, _ := w.pair()
		w.Partition(ipA, ipB)
		cause := errors.New("enough")
		time.AfterFunc(time.Second, func() { ab.Close(cause) })
		// Time passes only once a Send waits. A late write may make room for a few more.
		var err error
		for range 1000 {
			if err = ab.Send(w.Context(), chunk(protocol.NewID(), 0), pattern(protocol.MaxSmallBody)); err != nil {
				break
			}
		}
		wantError(w, err, protocol.Unreachable)
		wantError(w, err, cause)
	})
}

func TestPostGivesUpOnAPeerThatDoesNotRead(t *testing.T) {
	simulate(t, func(w world) {
		_, _, ab, _ := w.pair()
		w.Partition(ipA, ipB)
		forget := &protocol.Forget{Drop: make([]byte, 32<<10)}
		for range 3 * maxBacklog / len(forget.Drop) {
			ab.Post(forget)
		}
		wantError(w, ab.Err(), protocol.Unreachable, "not reading")
	})
}

func TestBodyOverThePeersLimitIsNotSent(t *testing.T) {
	simulate(t, func(w world) {
		_, _, ab, _ := w.pair()
		err := ab.Send(w.Context(), chunk(protocol.NewID(), 0), make([]byte, protocol.DefaultMaxBody+1))
		wantError(w, err, protocol.TooLarge, "16777217", "16777216")
		must(ab.Ping(w.Context()))
	})
}

func TestCloseDeliversWhatIsQueued(t *testing.T) {
	onBoth(t, func(w world) {
		a, b, ab, ba := w.pair()
		send(w, ab, pattern(300<<10))
		send(w, ab, []byte("last"))
		w.takes(0, flushLinger/2, func() { check(w, a.Close()) })
		<-ba.Done()
		wantError(w, ba.Err(), protocol.Unreachable, "the peer closed")
		for range 2 {
			check(w, (<-b.got).err)
		}
		if _, told := a.closings.Load(ab); !told {
			w.Error("Close returned before the receiver was told")
		}
		_, err := a.Link(w.Context(), b.address())
		wantError(w, err, protocol.Unreachable, "closed")
	})
}

func TestCloseIsPromptWhenBothCloseAndBoundedWhenThePeerIsGone(t *testing.T) {
	onBoth(t, func(w world) {
		a, b, ab, ba := w.pair()
		send(w, ab, pattern(100<<10))
		send(w, ba, pattern(100<<10))
		w.takes(0, flushLinger/2, func() {
			go b.Close()
			check(w, a.Close())
		})
		letNetworkDrain()
		a, _, ab, _ = w.pair()
		w.Partition(ipA, ipB)
		send(w, ab, pattern(1<<20))
		w.takes(flushLinger, flushLinger+latency, func() { check(w, a.Close()) })
	})
}

func TestAnnounceRepeatsHelloOnlyWhenItChanged(t *testing.T) {
	simulate(t, func(w world) {
		_, b, ab, _ := w.pair()
		first := ab.Hello()
		b.Announce()
		letNetworkDrain()
		if ab.Hello() != first {
			w.Error("an unchanged HELLO was sent again")
		}
		b.ops.Store(&[]protocol.Op{{Name: "new"}})
		b.Announce()
		letNetworkDrain()
		if _, ok := ab.Hello().Op("new"); !ok {
			w.Error("the new operation was not announced")
		}
	})
}

func TestDrainingLeavesTheLinkOpen(t *testing.T) {
	simulate(t, func(w world) {
		a, _, ab, ba := w.pair()
		ba.Post(&protocol.GoAway{Code: protocol.Draining})
		if d := <-a.got; d.frame.Type() != protocol.TypeGoAway || !ab.Draining() {
			w.Errorf("got %v; draining: %v", d.frame.Type(), ab.Draining())
		}
		must(ab.Ping(w.Context()))
	})
}

func TestBreachIsReportedAtBothEndsWithoutClaimingThatNothingRan(t *testing.T) {
	onBoth(t, func(w world) {
		_, _, ab, ba := w.pair()
		ab.Close(protocol.Faultf(protocol.TooLarge, protocol.RanNo, "too \x1b big"))
		<-ba.Done()
		wantError(w, ba.Err(), protocol.TooLarge, `too \x1b big`)
		wantError(w, ab.Err(), protocol.TooLarge)
		if _, ok := errors.AsType[*protocol.Fault](ab.Err()); ok {
			w.Error("a link's error carries a verdict on whether a handler ran")
		}
	})
}
