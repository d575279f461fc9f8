package node_test

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/node/nodetest"
	"github.com/wilco-p2p/wilco/protocol"
)

// A tight node has room for six long replies from each peer, and one more may overdraw.
const (
	longReply  = 64 << 10
	tightLimit = 16 * longReply
	replyShare = tightLimit / 8 * 3
)

var (
	tight       = node.Config{Limits: node.Limits{Body: 2 * longReply, PeerBytes: tightLimit}}
	twoMegabits = nodetest.Conditions{Latency: 5 * time.Millisecond, BitsPerSecond: 2e6}
)

func long(context.Context, *node.Request) ([]byte, error) { return make([]byte, longReply), nil }

func longStream(_ context.Context, req *node.Request) (_ []byte, err error) {
	for i := 0; i < 4 && err == nil; i++ {
		time.Sleep(10 * time.Millisecond)
		err = req.Send(make([]byte, longReply/4))
	}
	return nil, err
}

func (p *pair) wantLong(t *testing.T, opts ...node.CallOption) {
	t.Helper()
	if reply, err := p.call(t.Context(), "", opts...); len(reply) != longReply || err != nil {
		t.Errorf("got %d bytes, and %v", len(reply), err)
	}
}

// peakDuring returns the most that b held for replies, and had waiting, while f ran.
// Afterwards b must hold nothing.
func (p *pair) peakDuring(t *testing.T, f func()) (peak node.Usage) {
	t.Helper()
	var over atomic.Bool
	var sampler sync.WaitGroup
	sampler.Go(func() {
		for ; !over.Load(); time.Sleep(20 * time.Millisecond) {
			u := p.b.Node().Usage()
			peak.Replies, peak.Waiting = max(peak.Replies, u.Replies), max(peak.Waiting, u.Waiting)
		}
	})
	f()
	over.Store(true)
	sampler.Wait()
	p.wantNothingHeld(t)
	return peak
}

func (p *pair) wantNothingHeld(t *testing.T) {
	t.Helper()
	time.Sleep(time.Second)
	if held := p.b.Node().Usage(); held != (node.Usage{}) {
		t.Errorf("the receiver still holds %+v", held)
	}
}

func TestRepliesAndReplaysWaitForRoom(t *testing.T) {
	for name, h := range map[string]node.Handler{"whole": long, "streamed": longStream} {
		t.Run(name, func(t *testing.T) {
			withPairConfig(t, tight, h, func(t *testing.T, p *pair) {
				const calls = 30
				p.Set(twoMegabits)
				for _, pass := range []string{"replies", "replays"} {
					peak := p.peakDuring(t, func() {
						meanwhile(t, time.Second, func() { p.wantServing(t) })
						together(calls, func(i int) { p.wantLong(t, node.Key(strconv.Itoa(i))) })
					})
					if peak.Waiting == 0 || peak.Replies < replyShare/2 || peak.Replies > tightLimit-2*longReply {
						t.Errorf("%d %s of %d bytes took up to %+v", calls, pass, longReply, peak)
					}
				}
				p.wantStarts(t, calls)
			})
		})
	}
}

func TestAReplyLongerThanAllTheRoomIsSent(t *testing.T) {
	cfg := node.Config{Limits: node.Limits{Body: longReply, PeerBytes: longReply + 32<<10}}
	for name, h := range map[string]node.Handler{"whole": long, "streamed": longStream} {
		t.Run(name, func(t *testing.T) {
			withPairConfig(t, cfg, h, func(t *testing.T, p *pair) {
				p.wantLong(t)
				for range 2 {
					together(3, func(i int) { p.wantLong(t, node.Key(strconv.Itoa(i))) })
				}
				p.wantNothingHeld(t)
			})
		})
	}
}

func TestAnotherPeerDoesNotWaitBehindOnesReplies(t *testing.T) {
	cfg := tight
	cfg.Allow, cfg.Pools = []string{"c"}, map[string]node.Pool{"few": {Concurrency: 2}}
	withPairConfig(t, cfg, long, func(t *testing.T, p *pair) {
		c := p.Start("c", node.Config{}, nil).Node()
		p.SetBetween("a", "b", nodetest.Conditions{Latency: time.Millisecond, BitsPerSecond: 5e5})
		meanwhile(t, time.Second, func() {
			if reply, err := c.Call(timeout(t, 100*time.Millisecond), "b", "op", nil); len(reply) != longReply {
				t.Errorf("got %d bytes, and %v", len(reply), err)
			}
		})
		together(20, func(int) { p.wantLong(t) })
	}, node.InPool("few"))
}

func TestACallThatWaitsForRoomCanBeCancelled(t *testing.T) {
	withPairConfig(t, tight, long, func(t *testing.T, p *pair) {
		p.Set(twoMegabits)
		meanwhile(t, 200*time.Millisecond, func() {
			_, err := p.call(cancelAfter(t, time.Second), "", node.Key("k"))
			wantError(t, err, node.ErrCancelled, node.RanNo)
		})
		together(30, func(int) { p.wantLong(t) })
		p.wantStarts(t, 30)
		p.wantNothingHeld(t)
	})
}

func TestNestedCallsGetPastParentsThatHoldAllTheRoom(t *testing.T) {
	withPairConfig(t, tight, echo, func(t *testing.T, p *pair) {
		a, b := p.a.Node(), p.b.Node()
		check(a.Allow("b"))
		a.Handle("back", func(ctx context.Context, req *node.Request) ([]byte, error) {
			return a.Call(ctx, "b", "nest", req.Body, node.Step("down"))
		})
		b.Handle("nest", func(ctx context.Context, req *node.Request) ([]byte, error) {
			err := req.Send(make([]byte, longReply/2)) // kept until the handler returns
			if len(req.Body) > 0 && err == nil {
				_, err = b.Call(ctx, "a", "back", req.Body[1:], node.Step("back"))
			}
			return make([]byte, longReply/2), err
		})
		together(24, func(i int) {
			if reply, err := a.Call(t.Context(), "b", "nest", []byte(".."), node.Key(strconv.Itoa(i))); len(reply) != longReply {
				t.Errorf("got %d bytes, and %v", len(reply), err)
			}
		})
		p.wantNothingHeld(t)
	})
}

func TestAStreamThatIsReadGetsPastThoseThatAreNot(t *testing.T) {
	size := func(int) int { return 32 << 10 }
	var read chan struct{}
	h := func(ctx context.Context, req *node.Request) ([]byte, error) {
		if len(req.Body) == 0 {
			return counting(40, 0, size)(ctx, req)
		}
		_, err := counting(2, 0, size)(ctx, req)
		<-read
		return nil, err
	}
	withPairConfig(t, tight, h, func(t *testing.T, p *pair) {
		read = make(chan struct{})
		var unread sync.WaitGroup
		for range 10 {
			unread.Go(func() {
				for _, err := range p.a.Node().Stream(t.Context(), "b", "op", []byte("unread")) {
					<-read
					check(err)
				}
			})
			time.Sleep(10 * time.Millisecond)
		}
		time.Sleep(500 * time.Millisecond)
		if held := p.b.Node().Usage(); held.Waiting == 0 {
			t.Errorf("the unread streams hold only %+v", held)
		}
		if n, err := readCounting(t, p.stream(timeout(t, 5*time.Second)), size); n != 40 || err != nil {
			t.Errorf("got %d chunks, and %v", n, err)
		}
		close(read)
		unread.Wait()
		p.wantNothingHeld(t)
	})
}

func TestSlowShortCallsAllRunAtOnce(t *testing.T) {
	for name, c := range map[string]struct {
		calls     int
		afterLong bool
		within    time.Duration
	}{
		"to a new operation": {10_000, false, policy.MaxTrial + 50*time.Millisecond},
		"after a long reply": {100, true, 3 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			h := func(ctx context.Context, req *node.Request) ([]byte, error) {
				if len(req.Body) == 0 {
					return long(ctx, req)
				}
				return slowEcho(10*time.Second)(ctx, req)
			}
			var cfg node.Config
			if c.afterLong {
				cfg.Limits = node.Limits{Body: longReply, PeerBytes: 2 * tightLimit}
			}
			withPairConfig(t, cfg, h, func(t *testing.T, p *pair) {
				if p.wantServing(t); c.afterLong {
					p.wantLong(t)
					p.starts.Store(0)
				}
				meanwhile(t, c.within, func() { p.wantStarts(t, int64(c.calls)) })
				together(c.calls, func(int) { p.mustCall(t, "short") })
			})
		})
	}
}

func TestMetadataCountsAsBytesInFlight(t *testing.T) {
	withPair(t, slowEcho(time.Second), func(t *testing.T, p *pair) {
		meanwhile(t, 500*time.Millisecond, func() {
			if held := p.b.Node().Usage(); held.Requests < 30_000 {
				t.Errorf("the receiver counts %+v", held)
			}
		})
		p.mustCall(t, "", node.Meta(map[string]string{"token": string(make([]byte, 30_000))}))
	})
}

func TestBlockedStreamsDoNotHoldTheirPool(t *testing.T) {
	const chunks, size = 40, 64 << 10
	var running, most atomic.Int64
	h := func(ctx context.Context, req *node.Request) ([]byte, error) {
		if len(req.Body) > 0 {
			most.Store(max(most.Load(), running.Add(1)))
			defer running.Add(-1)
			return slowEcho(100*time.Millisecond)(ctx, req)
		}
		return counting(chunks, 0, func(int) int { return size })(ctx, req)
	}
	for name, c := range map[string]struct {
		vanish   bool
		from, to time.Duration
	}{
		"the caller has vanished":        {true, time.Second, 8 * time.Second},
		"the caller has stopped reading": {false, 25 * time.Second, 35 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := node.Config{Allow: []string{"c"}, Pools: map[string]node.Pool{"one": {Concurrency: 1}}}
			withPairConfig(t, cfg, h, func(t *testing.T, p *pair) {
				streams := 1
				if c.vanish {
					streams = 3 // Those in the queue start, and block in turn.
				}
				read := make(chan struct{})
				var readers sync.WaitGroup
				for range streams {
					readers.Go(func() {
						got := 0
						for chunk, err := range p.stream(t.Context()) {
							<-read
							check(err)
							got += len(chunk)
						}
						if got != chunks*size {
							t.Errorf("a stream had %d bytes", got)
						}
					})
				}
				time.Sleep(500 * time.Millisecond)
				if c.vanish {
					p.Partition("a", "b")
				}
				other, began := p.Start("c", node.Config{}, nil).Node(), time.Now()
				together(3, func(int) { must(other.Call(t.Context(), "b", "op", []byte("short"))) })
				if took := time.Since(began); took < c.from || took > c.to || most.Load() != 1 {
					t.Errorf("other calls took %v, and %d ran at once", took, most.Load())
				}
				if held := p.b.Node().Usage(); held.Replies < streams*protocol.Window {
					t.Errorf("the blocked streams count for %+v", held)
				}
				p.Heal("a", "b")
				close(read)
				readers.Wait()
				p.wantStarts(t, int64(streams)+3)
				p.wantNothingHeld(t)
			}, node.InPool("one"))
		})
	}
}

func TestStreamsThatWaitForRoomKeepTheirSlots(t *testing.T) {
	cfg := tight
	cfg.Pools = map[string]node.Pool{"some": {Concurrency: 12}}
	h := func(_ context.Context, req *node.Request) ([]byte, error) {
		err := req.Send(make([]byte, longReply))
		time.Sleep(time.Minute)
		return nil, err
	}
	withPairConfig(t, cfg, h, func(t *testing.T, p *pair) {
		meanwhile(t, 50*time.Second, func() {
			if p.wantStarts(t, 12); p.b.Node().Usage().Waiting == 0 {
				t.Error("no stream waits for room")
			}
		})
		together(16, func(i int) { p.wantLong(t, node.Key(strconv.Itoa(i))) })
	}, node.InPool("some"))
}

func TestLongRepliesAreNotSentOnceTheirCallsAreOver(t *testing.T) {
	withPair(t, long, func(t *testing.T, p *pair) {
		// The link needs 20 s for these replies. Only those that it has begun are finished.
		p.Set(twoMegabits)
		together(80, func(int) { _, _ = p.call(timeout(t, time.Second), "") })
		p.wantStarts(t, 80)
		time.Sleep(6 * time.Second)
		p.wantNothingHeld(t)
	})
}
