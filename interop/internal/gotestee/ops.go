package gotestee

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/wilco-p2p/wilco/interop/internal/testee"
	"github.com/wilco-p2p/wilco/node"
)

func (a *app) handle() {
	for _, op := range []string{"echo", "block", "stubborn", "fail", "panic", "later", "stream", "forward"} {
		a.node.Handle(op, a.start)
	}
	a.node.Handle("idempotent", a.start, node.Idempotent(), node.DefaultTimeout(7*time.Second))
}

func (a *app) start(ctx context.Context, req *node.Request) ([]byte, error) {
	deadline, _ := ctx.Deadline()
	trace := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, trace)
	a.emit(testee.Event{
		Event: "start", ID: req.ID.String(), Op: req.Op, Peer: req.Caller,
		RemainingMS: float64(time.Until(deadline).Milliseconds()), Hops: req.Hops, TraceParent: trace["traceparent"],
	})
	return a.work(ctx, req, req.Op, req.Body)
}

func (a *app) work(ctx context.Context, req *node.Request, op string, body []byte) ([]byte, error) {
	switch op {
	case "block", "stubborn":
		return body, a.block(ctx, req.ID.String(), op == "stubborn")
	case "fail":
		return nil, errors.New("as asked")
	case "panic":
		panic("as asked")
	case "later":
		return nil, node.TryLater(0)
	case "stream":
		return a.stream(ctx, req)
	case "forward":
		return a.forward(ctx, req)
	}
	return body, nil
}

func (a *app) block(ctx context.Context, id string, stubborn bool) error {
	select {
	case <-a.gate(id):
		return nil
	case <-ctx.Done():
	}
	stop := testee.Event{Event: "stop", ID: id}
	if cause, ok := errors.AsType[*node.Error](context.Cause(ctx)); ok {
		stop.Reason = cause.Message
	}
	a.emit(stop)
	if !stubborn {
		return ctx.Err()
	}
	<-a.gate(id)
	return nil
}

func (a *app) stream(ctx context.Context, req *node.Request) ([]byte, error) {
	var s testee.Stream
	if err := json.Unmarshal(req.Body, &s); err != nil {
		return nil, err
	}
	for i := range s.Count {
		if err := req.Send(bytes.Repeat([]byte{byte(i)}, s.Size)); err != nil {
			return nil, err
		}
	}
	return a.work(ctx, req, cmp.Or(s.Then, "echo"), nil)
}

func (a *app) forward(ctx context.Context, req *node.Request) ([]byte, error) {
	var f testee.Forward
	if err := json.Unmarshal(req.Body, &f); err != nil {
		return nil, err
	}
	var opts []node.CallOption
	if f.Step != "" {
		opts = append(opts, node.Step(f.Step))
	}
	var reply []byte
	for range max(f.Times, 1) {
		var err error
		reply, err = a.node.Call(ctx, f.To, f.Op, []byte(f.Body), opts...)
		a.done(req.ID.String(), err)
		if err != nil {
			return nil, err
		}
	}
	return a.work(ctx, req, cmp.Or(f.Then, "echo"), reply)
}
