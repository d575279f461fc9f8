package node_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/internal/policy"
)

func TestDuplicatesCountForAsLongAsTheyFollowARun(t *testing.T) {
	withPair(t, slowEcho(time.Second), func(t *testing.T, p *pair) {
		const calls = 50
		meanwhile(t, 500*time.Millisecond, func() {
			if held := p.b.Node().Usage(); held.Requests/policy.MessageCost != calls {
				t.Errorf("for %d calls the receiver counts %+v", calls, held)
			}
		})
		together(calls, func(int) { p.mustCall(t, "x", node.Key("k")) })
		p.wantStarts(t, 1)
		p.wantNothingHeld(t)
	})
}

func TestTraceStateCountsAsBytesInFlight(t *testing.T) {
	withPair(t, slowEcho(time.Second), func(t *testing.T, p *pair) {
		var state trace.TraceState
		for i := range 30 {
			state = must(state.Insert(fmt.Sprint("vendor", i), strings.Repeat("x", 250)))
		}
		span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}, TraceState: state})
		meanwhile(t, 500*time.Millisecond, func() {
			if held := p.b.Node().Usage(); held.Requests < policy.MessageCost+len(state.String()) {
				t.Errorf("the receiver counts %+v", held)
			}
		})
		must(p.call(trace.ContextWithSpanContext(t.Context(), span), ""))
	})
}

func TestRequestsThatWaitForASlotLeaveTheRoomToOtherPools(t *testing.T) {
	cfg := tight
	cfg.Allow, cfg.Pools = []string{"c"}, map[string]node.Pool{"one": {Concurrency: 1}}
	h := func(ctx context.Context, req *node.Request) ([]byte, error) {
		if len(req.Body) > 0 {
			return slowEcho(time.Minute)(ctx, req)
		}
		return long(ctx, req)
	}
	withPairConfig(t, cfg, h, func(t *testing.T, p *pair) {
		a, c := p.a.Node(), p.Start("c", node.Config{}, nil).Node()
		p.b.Node().Handle("other", long)
		must(a.Call(t.Context(), "b", "other", nil)) // Its next reply will need room.
		p.SetBetween("a", "b", twoMegabits)
		// Most of a's calls wait for room. By the time that they have it, c has the slot.
		meanwhile(t, 200*time.Millisecond, func() { must(c.Call(t.Context(), "b", "op", []byte("slow"))) })
		meanwhile(t, 4*time.Second, func() {
			if _, err := a.Call(timeout(t, 10*time.Second), "b", "other", nil); err != nil {
				t.Error(err)
			}
		})
		together(30, func(int) { p.wantLong(t) })
		p.wantStarts(t, 31)
		p.wantNothingHeld(t)
	}, node.InPool("one"))
}

func TestAStarvedStreamKeepsTryingForRoom(t *testing.T) {
	const chunk = 32 << 10
	size := func(int) int { return chunk }
	var read chan struct{}
	h := func(ctx context.Context, req *node.Request) ([]byte, error) {
		if len(req.Body) == 0 {
			time.Sleep(time.Second)
			return counting(4, 0, size)(ctx, req)
		}
		_, err := counting(2, 0, size)(ctx, req)
		<-read
		return nil, err
	}
	withPairConfig(t, tight, h, func(t *testing.T, p *pair) {
		a, b := p.a.Node(), p.b.Node()
		b.Handle("slow", slowEcho(5*time.Second))
		read = make(chan struct{})
		var others sync.WaitGroup
		for range 10 {
			others.Go(func() {
				for _, err := range a.Stream(t.Context(), "b", "op", []byte("unread")) {
					<-read
					check(err)
				}
			})
			time.Sleep(10 * time.Millisecond)
		}
		time.Sleep(2 * time.Second)
		// When the stream below first starves, these requests leave no room even out of turn.
		others.Go(func() {
			for u := b.Usage(); u.Requests+u.Replies < tightLimit/8*7; u = b.Usage() {
				others.Go(func() { must(a.Call(t.Context(), "b", "slow", make([]byte, chunk))) })
				time.Sleep(20 * time.Millisecond)
			}
		})
		if n, err := readCounting(t, p.stream(timeout(t, 20*time.Second)), size); n != 4 || err != nil {
			t.Errorf("got %d chunks, and %v", n, err)
		}
		close(read)
		others.Wait()
		p.wantNothingHeld(t)
	})
}
