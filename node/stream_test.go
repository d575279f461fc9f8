package node_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
	"github.com/wilco-p2p/wilco/protocol"
)

// counting streams the numbers below n, a pause apart, each padded to size(i).
func counting(n int, pause time.Duration, size func(int) int) node.Handler {
	return node.Streaming(func(context.Context, *node.Request) iter.Seq2[[]byte, error] {
		return func(yield func([]byte, error) bool) {
			for i := 0; i < n && yield(numbered(i, size(i)), nil); i++ {
				time.Sleep(pause)
			}
		}
	})
}

func numbered(i, size int) []byte {
	b := fmt.Appendf(nil, "%d,", i)
	return append(b, make([]byte, max(size-len(b), 0))...)
}

func tiny(int) int { return 0 }

// readCounting checks the chunks of counting, and returns how many came.
func readCounting(t *testing.T, chunks iter.Seq2[[]byte, error], size func(int) int) (int, error) {
	t.Helper()
	i := 0
	for chunk, err := range chunks {
		if err != nil {
			return i, err
		}
		if !bytes.Equal(chunk, numbered(i, size(i))) {
			t.Errorf("chunk %d is %.20q", i, chunk)
			break
		}
		i++
	}
	return i, nil
}

func (p *pair) stream(ctx context.Context, opts ...node.CallOption) iter.Seq2[[]byte, error] {
	return p.a.Node().Stream(ctx, "b", "op", nil, opts...)
}

func TestStreamResumesWithNoGapAndNoRepeat(t *testing.T) {
	// Large chunks take other streams than small ones, and so overtake or trail them.
	mixed := func(i int) int { return []int{0, 0, 40 << 10, 0, 100}[i%5] }
	withPair(t, counting(400, 10*time.Millisecond, mixed), func(t *testing.T, p *pair) {
		p.Set(nodetest.Conditions{Latency: 5 * time.Millisecond, Jitter: 2 * time.Millisecond, Loss: 0.01})
		for i := range 5 {
			meanwhile(t, time.Duration(i+1)*700*time.Millisecond, func() { p.Cut("b", "a") })
		}
		if n, err := readCounting(t, p.stream(t.Context()), mixed); n != 400 || err != nil {
			t.Errorf("got %d chunks, and %v", n, err)
		}
		p.wantStarts(t, 1)
	})
}

func TestCallAndStreamWorkOnAnyOperation(t *testing.T) {
	both := func(_ context.Context, req *node.Request) ([]byte, error) {
		_, err := fmt.Fprint(req, "head ")
		return []byte("tail"), errors.Join(err, req.SetReplyMeta("model", "small"))
	}
	withPair(t, both, func(t *testing.T, p *pair) {
		var info node.Info
		if reply, err := p.call(t.Context(), "", node.Report(&info)); reply != "head tail" || err != nil || info.Meta["model"] != "small" {
			t.Errorf("Call: %q, %v, %v", reply, err, info.Meta)
		}
		for op, want := range map[string]string{"op": `["head " "tail"]`, "echo": `["whole"]`} {
			var got [][]byte
			for chunk, err := range p.a.Node().Stream(t.Context(), "b", op, []byte("whole")) {
				if got = append(got, chunk); err != nil {
					t.Error(err)
				}
			}
			if fmt.Sprintf("%q", got) != want {
				t.Errorf("Stream of %s: %q", op, got)
			}
		}
	})
}

func TestCutStreamIsAnErrorWithThePartialOutput(t *testing.T) {
	deaf := func(_ context.Context, req *node.Request) ([]byte, error) {
		_ = req.Send([]byte("so far"))
		if string(req.Body) == "fail" {
			return nil, errors.New("out of ideas")
		}
		time.Sleep(2 * time.Second)
		_ = req.Send([]byte("too late")) // fails, and the handler takes no notice
		return nil, nil
	}
	withPairConfig(t, node.Config{Limits: node.Limits{Timeout: time.Second}}, deaf, func(t *testing.T, p *pair) {
		for body, code := range map[string]node.Code{"fail": node.ErrFailed, "overrun": node.ErrDeadline} {
			_, err := p.call(timeout(t, time.Minute), body)
			if e := wantError(t, err, code, node.RanYes); string(e.Partial) != "so far" {
				t.Errorf("%s: the partial output is %q", body, e.Partial)
			}
		}
	})
}

func TestSlowOrVanishedReaderHoldsTheHandlerBack(t *testing.T) {
	var written atomic.Int64
	flood := func(_ context.Context, req *node.Request) ([]byte, error) {
		for chunk := make([]byte, 64<<10); ; written.Add(int64(len(chunk))) {
			if err := req.Send(chunk); err != nil {
				return nil, err
			}
		}
	}
	withPair(t, flood, func(t *testing.T, p *pair) {
		for _, err := range p.stream(t.Context()) {
			check(err)
			time.Sleep(10 * time.Second)
			p.wantServing(t)
			p.Partition("a", "b")
			time.Sleep(10 * time.Second)
			break
		}
		if got := written.Load(); got == 0 || got > protocol.Window {
			t.Errorf("the handler wrote %d bytes ahead of its reader", got)
		}
	})
}

func TestLeavingAStreamCancelsIt(t *testing.T) {
	var cause atomic.Value
	endless := func(ctx context.Context, req *node.Request) ([]byte, error) {
		defer func() { cause.Store(context.Cause(ctx)) }()
		return counting(1e6, time.Millisecond, tiny)(ctx, req)
	}
	withPair(t, endless, func(t *testing.T, p *pair) {
		for _, err := range p.stream(t.Context()) {
			check(err)
			break
		}
		time.Sleep(time.Second)
		if err, _ := cause.Load().(error); !errors.Is(err, node.ErrCancelled) {
			t.Errorf("the handler ended with %v", err)
		}
	})
}

func TestKeyedStreamReplaysWholeUpToTheBodyLimit(t *testing.T) {
	size := func(int) int { return 64 << 10 }
	stream := func(ctx context.Context, req *node.Request) ([]byte, error) {
		n, _ := strconv.Atoi(req.Meta["chunks"])
		return counting(n, 0, size)(ctx, req)
	}
	withPairConfig(t, node.Config{Limits: node.Limits{Body: 1 << 20}}, stream, func(t *testing.T, p *pair) {
		read := func(chunks int) (int, error) {
			key := strconv.Itoa(chunks)
			return readCounting(t, p.stream(t.Context(), node.Key(key), node.Meta(map[string]string{"chunks": key})), size)
		}
		for _, chunks := range []int{16, 64} {
			if n, err := read(chunks); n != chunks || err != nil {
				t.Errorf("got %d of %d chunks, and %v", n, chunks, err)
			}
		}
		p.b.Crash()
		p.b.Restart()
		if n, err := read(16); n != 16 || err != nil {
			t.Errorf("the replay had %d chunks, and %v", n, err)
		}
		_, err := read(64)
		wantError(t, err, node.ErrGone, node.RanYes)
		p.wantStarts(t, 2)
	})
}

func TestLateCopyOfAKeyedStreamGetsAllOfIt(t *testing.T) {
	withPair(t, counting(50, 100*time.Millisecond, tiny), func(t *testing.T, p *pair) {
		together(4, func(i int) {
			time.Sleep(time.Duration(i) * 2 * time.Second)
			if n, err := readCounting(t, p.stream(t.Context(), node.Key("k")), tiny); n != 50 || err != nil {
				t.Errorf("copy %d got %d chunks, and %v", i, n, err)
			}
		})
		p.wantStarts(t, 1)
	})
}

func TestCancelNeverPassesOffTheEndOfAReplyAsAllOfIt(t *testing.T) {
	both := func(_ context.Context, req *node.Request) ([]byte, error) {
		return []byte("tail"), req.Send([]byte("head "))
	}
	withPair(t, both, func(t *testing.T, p *pair) {
		p.mustCall(t, "head tail", node.Key("k"))
		query := node.Query{Peer: "b", Op: "op", Key: "k"}
		if s, err := p.a.Node().Cancel(t.Context(), query); err != nil || string(s.Reply) != "head tail" {
			t.Errorf("got %+v, %v", s, err)
		}
		// The CANCEL is answered, and the ATTACH that would fetch the chunks is not.
		meanwhile(t, 2500*time.Microsecond, func() { p.Partition("a", "b") })
		s, err := p.a.Node().Cancel(timeout(t, time.Second), query)
		if err != nil || s.Reply != nil || s.Err == nil {
			t.Fatalf("got %q, %v, %v", s.Reply, s.Err, err)
		}
		wantError(t, s.Err, node.ErrGone, node.RanYes)
	})
}

func TestTwoRunsAreNeverSpliced(t *testing.T) {
	withPair(t, counting(10, time.Second, tiny), func(t *testing.T, p *pair) {
		meanwhile(t, 2500*time.Millisecond, func() { p.b.Crash(); p.b.Restart() })
		together(2, func(i int) {
			if i == 0 {
				// Call has shown its caller nothing, so it starts the run again.
				if reply, err := p.call(t.Context(), "", node.Key("k")); reply != "0,1,2,3,4,5,6,7,8,9," || err != nil {
					t.Errorf("Call: %q, %v", reply, err)
				}
				return
			}
			n, err := readCounting(t, p.stream(t.Context(), node.Key("k")), tiny)
			if wantError(t, err, node.ErrInterrupted, node.RanYes); n != 3 {
				t.Errorf("Stream yielded %d chunks", n)
			}
		})
		p.wantStarts(t, 2)
	}, node.Idempotent())
}

func TestCallRefusesToHoldAnEndlessReply(t *testing.T) {
	withPair(t, counting(1e6, 0, func(int) int { return 256 << 10 }), func(t *testing.T, p *pair) {
		c := p.Start("c", node.Config{Limits: node.Limits{Body: 1 << 20}}, nil)
		if err := p.b.Node().Allow("c"); err != nil {
			t.Fatal(err)
		}
		_, err := c.Node().Call(t.Context(), "b", "op", nil)
		if e := wantError(t, err, node.ErrTooLarge, node.RanYes); !strings.Contains(e.Message, "stream") {
			t.Errorf("the message is %q", e.Message)
		}
	})
}

func TestAskingAgainAndAgainLeavesOneFeed(t *testing.T) {
	withPair(t, counting(1e6, time.Millisecond, func(int) int { return 1 << 10 }), func(t *testing.T, p *pair) {
		p.Set(nodetest.Conditions{Latency: time.Millisecond, BitsPerSecond: 1e6})
		_, err := p.call(cancelAfter(t, 3*time.Second), "", node.Key("k"), node.KeepRunning())
		wantError(t, err, node.ErrCancelled, node.RanYes)
		before := runtime.NumGoroutine()
		for range 200 {
			_, _ = p.a.Node().Result(timeout(t, 10*time.Millisecond), node.Query{Peer: "b", Op: "op", Key: "k"})
		}
		if more := runtime.NumGoroutine() - before; more > 20 {
			t.Errorf("%d goroutines have piled up", more)
		}
	})
}
