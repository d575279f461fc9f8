package node_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

// narrow is a path that needs over a minute, and so longer than a stamp lasts, for 2 MB.
var narrow = nodetest.Conditions{Latency: 10 * time.Millisecond, BitsPerSecond: 200_000}

func TestABacklogTakesTheTimeThatTheLinkNeeds(t *testing.T) {
	call := func(t *testing.T, n *node.Node, body []byte) {
		if _, err := n.Call(t.Context(), "b", "op", body); err != nil {
			t.Error(err)
		}
	}
	send := func(t *testing.T, n *node.Node, body []byte) {
		id, err := n.Send(t.Context(), "b", "op", body)
		if s, _ := n.Result(t.Context(), node.Query{ID: id, Wait: true}); s.State != node.StateDone {
			t.Errorf("the send is %s: %v, %v", s.State, s.Err, err)
		}
	}
	for name, c := range map[string]struct {
		count, request, reply int
		do                    func(*testing.T, *node.Node, []byte)
		tcp                   bool
	}{
		"large calls":   {100, 40 << 10, 0, call, false},
		"small calls":   {400, 10 << 10, 0, call, false},
		"large sends":   {100, 40 << 10, 0, send, false},
		"small sends":   {400, 10 << 10, 0, send, false},
		"large replies": {100, 0, 40 << 10, call, false},
		"small replies": {400, 0, 10 << 10, call, false},
		"large on TCP":  {100, 40 << 10, 0, call, true},
		"small on TCP":  {400, 10 << 10, 0, call, true},
	} {
		t.Run(name, func(t *testing.T) {
			h := func(context.Context, *node.Request) ([]byte, error) { return make([]byte, c.reply), nil }
			withPair(t, h, func(t *testing.T, p *pair) {
				p.Set(narrow)
				began, body := time.Now(), make([]byte, c.request)
				if c.tcp {
					p.BlockUDP()
				}
				together(c.count, func(int) { c.do(t, p.a.Node(), body) })
				needed := time.Duration(8*c.count*(c.request+c.reply)) * time.Second / time.Duration(narrow.BitsPerSecond)
				if took := time.Since(began); took > needed*12/10 {
					t.Errorf("it took %v, and the link needs %v", took, needed)
				}
				p.wantStarts(t, int64(c.count))
			})
		})
	}
}

func TestARequestBehindABacklogKeepsItsDeadline(t *testing.T) {
	for name, size := range map[string]int{"small": 10 << 10, "large": 20 << 10} {
		t.Run(name, func(t *testing.T) {
			var seen time.Time
			h := func(ctx context.Context, req *node.Request) ([]byte, error) {
				if req.Meta != nil {
					seen, _ = ctx.Deadline()
				}
				return nil, nil
			}
			withPair(t, h, func(t *testing.T, p *pair) {
				p.Set(narrow)
				const backlog = 100
				body, marked := string(make([]byte, size)), node.Meta(map[string]string{"marked": "1"})
				var wg sync.WaitGroup
				wg.Go(func() { together(backlog, func(int) { _, _ = p.call(t.Context(), body) }) })
				time.Sleep(time.Second)

				_, err := p.call(timeout(t, 3*time.Second), body, marked)
				wantError(t, err, node.ErrDeadline, node.RanNo)

				deadline := time.Now().Add(5 * time.Minute)
				if _, err := p.call(timeout(t, 5*time.Minute), body, marked); err != nil {
					t.Error(err)
				}
				if late := seen.Sub(deadline); late < 0 || late > 2*time.Second {
					t.Errorf("the handler's deadline is %v after the caller's", late)
				}
				wg.Wait()
				p.wantStarts(t, backlog+1)
			})
		})
	}
}

func TestACallerMayReuseALargeBodyOnceItsCallHasEnded(t *testing.T) {
	got := make(chan []byte, 1)
	h := func(_ context.Context, req *node.Request) ([]byte, error) { got <- req.Body; return nil, nil }
	withPair(t, h, func(t *testing.T, p *pair) {
		p.Set(narrow)
		body := make([]byte, 100<<10)
		_, err := p.a.Node().Call(cancelAfter(t, time.Second), "b", "op", body, node.KeepRunning())
		wantError(t, err, node.ErrCancelled, node.RanUnknown)
		body[len(body)-1] = 1
		time.Sleep(time.Minute)
		if len(got) == 0 || (<-got)[len(body)-1] != 0 {
			t.Error("the handler did not get the body as it was sent")
		}
	})
}
