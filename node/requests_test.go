package node_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

func resolve(t *testing.T, h *nodetest.Host, r node.Resolution) {
	t.Helper()
	if err := h.Node().Resolve(t.Context(), r); err != nil {
		t.Error(err)
	}
}

// wantRequests compares each request's direction and state.
func wantRequests(t *testing.T, h *nodetest.Host, want ...string) []node.RequestStatus {
	t.Helper()
	list, err := h.Node().Requests(t.Context(), 0)
	var got []string
	for _, s := range list {
		got = append(got, fmt.Sprint(s.Direction, " ", s.State))
	}
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("Requests = %q, %v; want %q", got, err, want)
	}
	return list
}

func TestRequestsListsBothDirections(t *testing.T) {
	cfg := node.Config{Pools: map[string]node.Pool{"one": {Concurrency: 1}}}
	withPairConfig(t, cfg, slowEcho(time.Minute), func(t *testing.T, p *pair) {
		wantRequests(t, p.a)
		meanwhile(t, 0, func() { p.mustCall(t, "x") })
		time.Sleep(time.Second)
		id := p.send(t, "y")
		time.Sleep(time.Second)
		out := wantRequests(t, p.a, "call running", "send queued")
		in := wantRequests(t, p.b, "in running", "in queued")
		if out[0].ID != in[0].ID || in[1].ID != id || in[0].Peer != p.a.ID() || out[0].Peer != p.b.ID() {
			t.Errorf("out: %+v\nin: %+v", out, in)
		}
		p.wantReply(t, id, "y")
		wantRequests(t, p.a)
		wantRequests(t, p.b)
	}, node.InPool("one"))
}

func TestAnInterruptedSendPicksUpItsResolution(t *testing.T) {
	withPair(t, slowEcho(time.Second), func(t *testing.T, p *pair) {
		ids := []node.ID{p.send(t, "0"), p.send(t, "1"), p.send(t, "2"), p.send(t, "3")}
		time.Sleep(time.Second / 2)
		powerCycle(p.b)
		for _, id := range ids {
			p.wantSendFailure(t, id, node.ErrInterrupted, node.RanUnknown)
		}
		wantRequests(t, p.b, slices.Repeat([]string{"in interrupted"}, 4)...)
		wantError(t, p.a.Node().Resolve(t.Context(), node.Resolution{ID: ids[0], Decision: node.ResolveDone}), node.ErrBadRequest, node.RanUnknown)

		resolve(t, p.b, node.Resolution{ID: ids[0], Decision: node.ResolveDone, Reply: []byte("by hand")})
		resolve(t, p.b, node.Resolution{ID: ids[1], Decision: node.ResolveFailed, Caller: "a"})
		resolve(t, p.b, node.Resolution{ID: ids[2], Decision: node.ResolveRetry})
		powerCycle(p.b)
		powerCycle(p.a)
		time.Sleep(time.Minute)
		p.wantReply(t, ids[0], "by hand")
		p.wantSendFailure(t, ids[1], node.ErrFailed, node.RanYes)
		p.wantReply(t, ids[2], "2")
		wantRequests(t, p.a, "send interrupted", "send failed")
		wantRequests(t, p.b, "in interrupted")
		p.wantStarts(t, 5)
		wantError(t, p.b.Node().Resolve(t.Context(), node.Resolution{ID: ids[0], Decision: node.ResolveRetry}), node.ErrNotFound, node.RanUnknown)
	})
}

func TestResultAndCancelReachACallOnAPeer(t *testing.T) {
	h := func(ctx context.Context, req *node.Request) ([]byte, error) {
		if err := req.Send([]byte("chunk ")); err != nil {
			return nil, err
		}
		return slowEcho(time.Minute)(ctx, req)
	}
	withPair(t, h, func(t *testing.T, p *pair) {
		_, err := p.call(cancelAfter(t, time.Second), "x", node.Key("k"), node.KeepRunning())
		wantError(t, err, node.ErrCancelled, node.RanYes)
		powerCycle(p.a)
		q := node.Query{Peer: "b", Op: "op", Key: "k"}
		if s := p.result(t, q); s.State != node.StateRunning {
			t.Errorf("it is %s", s.State)
		}
		for _, q.Wait = range []bool{true, false} {
			if s := p.result(t, q); s.State != node.StateDone || string(s.Reply) != "chunk x" {
				t.Errorf("it is %s with %q", s.State, s.Reply)
			}
		}

		meanwhile(t, 0, func() {
			_, err := p.call(t.Context(), "plain")
			wantError(t, err, node.ErrCancelled, node.RanYes)
		})
		time.Sleep(time.Second)
		if _, err := p.a.Node().Cancel(t.Context(), node.Query{ID: wantRequests(t, p.a, "call running")[0].ID}); err != nil {
			t.Error(err)
		}
		time.Sleep(time.Second)
		wantRequests(t, p.b)
	})
}

func TestAForgottenCallIsUnknownAndStaysSo(t *testing.T) {
	withPair(t, echo, func(t *testing.T, p *pair) {
		var info node.Info
		p.mustCall(t, "x", node.Report(&info))
		time.Sleep(time.Second)
		for _, ask := range []func(context.Context, node.Query) (node.RequestStatus, error){p.a.Node().Cancel, p.a.Node().Result} {
			for _, peer := range []string{"b", ""} {
				_, err := ask(t.Context(), node.Query{ID: info.ID, Peer: peer})
				wantError(t, err, node.ErrNotFound, node.RanUnknown)
			}
		}
	})
}
