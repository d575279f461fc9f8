package gateway

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/protocol"
)

func TestBodiesComeThroughByteForByte(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		for _, body := range []string{"", "\x00\xff\xfe\r\n", `{"n":9007199254740993}`, "<html>", strings.Repeat("x\xff", 1<<19)} {
			for _, route := range []string{"call", "stream"} {
				a := r.ask("POST /v1/"+route+"/far/echo", body)
				if a.status != http.StatusOK || a.body != body || a.cut != nil || a.header.Get("Content-Type") != bytesType || len(a.header.Get(headerID)) != 32 {
					t.Errorf("%s of %.20q: %d %.20q %v %v", route, body, a.status, a.body, a.cut, a.header)
				}
			}
			var reply bytes.Buffer
			if _, err := r.client.Call(t.Context(), Request{Peer: "far", Op: "echo", Body: []byte(body)}, &reply, nil); err != nil || reply.String() != body {
				t.Errorf("Call of %.20q: %.20q, %v", body, reply.String(), err)
			}
		}
	})
}

func TestOddPeersAndOperationsSurviveThePath(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		_, hostPort, _ := strings.Cut(r.far.Addrs()[0], "@")
		host, port, _ := strings.Cut(hostPort, ":")
		peer := fmt.Sprintf("/ip4/%s/udp/%s/quic-v1/p2p/%s", host, port, r.far.ID())
		for _, op := range []string{"a/b", "..", "/x//y/", "a.b:c"} {
			r.far.Handle(op, func(_ context.Context, req *node.Request) ([]byte, error) { return []byte(req.Op), nil })
			var reply bytes.Buffer
			if _, err := r.client.Call(t.Context(), Request{Peer: peer, Op: op}, &reply, nil); err != nil || reply.String() != op {
				t.Errorf("%q: %q, %v", op, reply.String(), err)
			}
		}
		if a := r.ask("POST /v1/call/"+url.PathEscape(peer)+"/a/b", ""); a.body != "a/b" {
			t.Errorf("an operation with a plain slash: %d %s", a.status, a.body)
		}
	})
}

func TestAKeyRunsOnceHoweverItIsWritten(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		var starts atomic.Int64
		r.far.Handle("pay", func(context.Context, *node.Request) ([]byte, error) { return fmt.Append(nil, starts.Add(1)), nil })
		const key = `"é" \ 17`
		_, err := r.near.Call(t.Context(), "far", "pay", nil, node.Key(key))
		r.must(err)
		for _, header := range []string{key, `"\"é\" \\ 17"`} {
			if a := r.ask("POST /v1/call/far/pay", "", HeaderKey, header); a.body != "1" || a.header.Get("Wilco-Replayed") != "true" {
				t.Errorf("%s: %q %v", header, a.body, a.header)
			}
		}
		if info, err := r.client.Call(t.Context(), Request{Peer: "far", Op: "pay", Key: key}, io.Discard, nil); err != nil || !info.Replayed {
			t.Errorf("Call: %+v, %v", info, err)
		}
		r.wantProblem(r.ask("POST /v1/call/far/pay", "other", HeaderKey, key), http.StatusConflict, node.ErrConflict, node.RanNo)
	})
}

func TestHeadersReachTheHandler(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		const traceID = "4bf92f3577b34da6a3ce929d0e0e4736"
		r.far.Handle("look", func(ctx context.Context, req *node.Request) ([]byte, error) {
			deadline, _ := ctx.Deadline()
			seen := fmt.Sprintln(time.Until(deadline).Round(time.Hour), trace.SpanContextFromContext(ctx).TraceID(), req.Meta["a b"])
			return []byte(seen), req.SetReplyMeta("x", "\r\nEvil: 1")
		})
		a := r.ask("POST /v1/call/far/look", "", HeaderTimeout, "7200", "traceparent", "00-"+traceID+"-00f067aa0ba902b7-01", headerMeta, "a+b=%26")
		if a.body != "2h0m0s "+traceID+" &\n" || a.header.Get(headerMeta) != "x=%0D%0AEvil%3A+1" || a.header.Get("Wilco-Trace-Id") != traceID {
			t.Errorf("%q %v", a.body, a.header)
		}
	})
}

func TestMistakesAreProblemsAndSendNothing(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		j := r.handleJob(r.far, "job")
		const call = "POST /v1/call/far/job"
		for _, header := range [][]string{
			{HeaderTimeout, "soon"}, {HeaderTimeout, "-1s"}, {HeaderKey, ""}, {HeaderKey, `""`}, {HeaderKey, "a", HeaderKey, "b"},
			{headerStep, "alone"}, {HeaderContext, "made-up"}, {headerMeta, "%"},
		} {
			r.wantProblem(r.ask(call, "", header...), http.StatusBadRequest, node.ErrBadRequest, node.RanNo)
		}
		r.wantProblem(r.ask("POST /v1/call/nobody/job", ""), http.StatusBadRequest, node.ErrBadRequest, node.RanNo)
		r.wantProblem(r.ask("POST /v1/stream/far/nothing", ""), http.StatusNotFound, node.ErrUnknownOp, node.RanNo)
		r.wantProblem(r.ask("GET /v1/call/far/job", ""), http.StatusMethodNotAllowed, node.ErrBadRequest, node.RanNo)
		r.wantProblem(r.ask("GET /v2/", ""), http.StatusNotFound, node.ErrBadRequest, node.RanNo)
		if len(j.started) > 0 {
			t.Error("a handler started")
		}
	})
}

func TestABodyOverTheLimitIsRefused(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		for _, size := range []int{1<<20 + 1, 8 << 20} {
			q := Request{Peer: "far", Op: "echo", Body: make([]byte, size)}
			_, err := r.client.Call(t.Context(), q, io.Discard, nil)
			r.wantError(err, node.ErrTooLarge, node.RanNo)
			q.Key = "k"
			_, err = r.client.Call(t.Context(), q, io.Discard, nil)
			r.wantError(err, node.ErrTooLarge, node.RanUnknown)
		}
	})
}

func TestOnlyWhatDidNotRunGetsAStatusThatClientsRetry(t *testing.T) {
	for _, code := range protocol.Codes() {
		for _, ran := range []node.Ran{node.RanYes, node.RanUnknown} {
			if status := statusOf(&node.Error{Code: code, Ran: ran}); status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
				t.Errorf("%s, ran %s, is %d", code, ran, status)
			}
		}
	}
}

func TestHangingUpCancelsAPlainCall(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		for _, route := range []string{"call", "stream"} {
			j := r.handleJob(r.far, route)
			ctx, hangUp := context.WithCancel(t.Context())
			go func() { <-j.started; hangUp() }()
			_, _ = r.send(ctx, "POST /v1/"+route+"/far/"+route, "")
			if cause := <-j.ended; !errors.Is(cause, node.ErrCancelled) {
				t.Errorf("%s: the handler ended with %v", route, cause)
			}
		}
	})
}

func TestHangingUpLeavesAKeyedCallRunning(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		left := make(chan struct{}, 4)
		r.near.Observe(func(e node.Event) {
			if e.Kind == node.EventCalled && e.Err != nil {
				left <- struct{}{}
			}
		})
		for _, route := range []string{"call", "stream"} {
			j := r.handleJob(r.far, route)
			line := "POST /v1/" + route + "/far/" + route
			ctx, hangUp := context.WithCancel(t.Context())
			go func() { <-j.started; hangUp() }()
			_, _ = r.send(ctx, line, "", HeaderKey, "k")
			<-left
			close(j.release)
			if a := r.ask(line, "", HeaderKey, "k"); a.body != "done" || len(j.started) > 0 || <-j.ended != nil {
				t.Errorf("%s: coming back gets %d %s", route, a.status, a.body)
			}
		}
	})
}

func TestTheContextHeaderMakesACallTheChildOfARequest(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		parent, child := r.handleJob(r.near, "parent"), r.handleJob(r.far, "child")
		ctx, cancel := context.WithCancelCause(t.Context())
		defer cancel(nil)
		go func() { _, _ = r.far.Call(ctx, r.near.Addrs()[0], "parent", nil) }()
		req := <-parent.started
		handoff := req.Handoff()
		go func() {
			if got := <-child.started; got.Hops != req.Hops-1 {
				t.Errorf("the child has %d hops, and its parent %d", got.Hops, req.Hops)
			}
			cancel(errors.New("never mind"))
		}()
		r.wantProblem(r.ask("POST /v1/call/far/child", "", HeaderContext, handoff, headerStep, "s"), statusCancelled, node.ErrCancelled, node.RanYes)
		if cause := <-child.ended; !strings.Contains(fmt.Sprint(cause), "never mind") {
			t.Errorf("the child ended with %v", cause)
		}
		<-parent.ended //nolint:errcheck // only its end matters
		r.wantProblem(r.ask("POST /v1/call/far/child", "", HeaderContext, handoff), statusCancelled, node.ErrCancelled, node.RanNo)
	})
}

func TestReadinessFollowsDraining(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		if a := r.ask("GET /readyz", ""); a.status != http.StatusOK {
			t.Errorf("a started node: %d", a.status)
		}
		j := r.handleJob(r.near, "job")
		go func() { _, _ = r.far.Call(t.Context(), r.near.Addrs()[0], "job", nil) }()
		<-j.started
		stopped := make(chan error)
		go func() { stopped <- r.near.Shutdown(t.Context()) }()
		synctest.Wait()
		r.wantProblem(r.ask("GET /readyz", ""), http.StatusServiceUnavailable, node.ErrDraining, node.RanNo)
		if health, call := r.ask("GET /healthz", ""), r.ask("POST /v1/call/far/echo", "x"); health.status != http.StatusOK || call.body != "x" {
			t.Errorf("while draining, health is %d and a call gets %s", health.status, call.body)
		}
		close(j.release)
		r.must(<-stopped)
	})
}

func TestAGrantThatIsNotAllUnderstoodGrantsNothing(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.must(r.near.Revoke("far"))
		for _, body := range []string{`{"op":["echo"]}`, `{},"ops":["echo"]}`, `{} {"ops":["echo"]}`, `{"ops":["echo"]`} {
			r.wantProblem(r.ask("POST /v1/peers/far/allow", body), http.StatusBadRequest, node.ErrBadRequest, node.RanNo)
		}
		if p, err := r.near.Peer("far"); err != nil || len(p.Grants) > 0 {
			t.Errorf("the peer may call %q, %v", p.Grants, err)
		}
		if a := r.ask("POST /v1/peers/far/allow", `{"ops":["echo"]}`+"\r\n"); !strings.Contains(a.body, `"grants":["echo"]`) {
			t.Errorf("a sound grant gets %s", a.body)
		}
	})
}
