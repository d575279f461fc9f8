package monitor

import (
	"fmt"
	"log/slog"
	"os"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/protocol"
)

func success(kind node.EventKind) node.Event {
	id := protocol.NewID()
	return node.Event{
		Kind: kind, Peer: "12D3KooWGzBk1DtFN9hE3Cw6hXfK3JHv6bDq4oFXzN7L4y5Q8pR2", Op: "summarize", ID: id, Attempts: 1,
		Span:  trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID(id), SpanID: trace.SpanID(id[:8])}),
		Start: time.Now(), Took: 3 * time.Millisecond, Worked: 2 * time.Millisecond,
	}
}

// warm returns a monitor whose rings are full.
func warm(events ...node.Event) *Monitor {
	m := &Monitor{log: newLogger(slog.New(slog.DiscardHandler))}
	for range keptSuccesses {
		for _, e := range events {
			m.observe(e)
		}
	}
	return m
}

func TestRecordingAllocatesNothing(t *testing.T) {
	called, served, failed := success(node.EventCalled), success(node.EventServed), success(node.EventServed)
	failed.Err = &node.Error{Code: node.ErrBusy, Ran: node.RanNo, Message: "the queue is full"}
	m := warm(called, served, failed)
	if n := testing.AllocsPerRun(100, func() { m.observe(called); m.observe(served); m.observe(failed) }); n != 0 {
		t.Errorf("three events took %v allocations", n)
	}
}

func TestSuccessesPushOutNoFailure(t *testing.T) {
	failed, first := success(node.EventServed), success(node.EventServed)
	failed.Err = &node.Error{Code: node.ErrFailed, Ran: node.RanYes}
	m := warm()
	m.observe(failed)
	m.observe(first)
	for range keptSuccesses {
		m.observe(success(node.EventServed))
	}
	if f, s := len(m.spansOf(failed.ID)), len(m.spansOf(first.ID)); f != 1 || s != 0 {
		t.Errorf("%d spans of the failure are left, and %d of the oldest success", f, s)
	}
}

func TestPeersBeyondTheLimitAreCountedTogether(t *testing.T) {
	m := warm()
	for _, kind := range []node.EventKind{node.EventCalled, node.EventServed} {
		for i := range 1000 {
			e := success(kind)
			e.Peer = fmt.Sprint("peer", i)
			m.observe(e)
		}
	}
	for _, table := range []*edges{&m.calls, &m.served} {
		if all := table.traffic(time.Now()); len(all) != maxEdges+1 || all[0].Peer != otherLabel || all[0].Requests != 1000-maxEdges {
			t.Errorf("there are %d edges, and the first is %+v", len(all), all[0])
		}
	}
}

func TestTheCallLogIsBoundedAndSurvivesDamage(t *testing.T) {
	j := callLog{t.TempDir()}
	_, current := j.paths()
	if err := os.WriteFile(current, []byte("{\"Kind\":\x00\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for i := range 200 {
		if err := j.write(append(make([]span, 15), span{Attempts: i})); err != nil {
			t.Fatal(err)
		}
		if i == 0 && len(j.read()) != 16 {
			t.Fatalf("%d calls follow the damage", len(j.read()))
		}
	}
	if calls := j.read(); len(calls) > 2000 || calls[len(calls)-1].Attempts != 199 {
		t.Errorf("%d calls are kept, and the last is %+v", len(calls), calls[len(calls)-1])
	}
}

func TestAReceiversClockDoesNotMoveItsHops(t *testing.T) {
	const ms = int64(time.Millisecond)
	for _, skew := range []int64{0, int64(time.Hour), -int64(time.Hour)} {
		var trace Trace
		trace.lay(join([]*side{
			{span{Kind: node.EventCalled, ID: 1, Peer: "b", Attempts: 1, Took: 100 * time.Millisecond}, "a"},
			{span{Kind: node.EventServed, ID: 2, Parent: 1, Peer: "a", Start: skew + 10*ms, Took: 80 * time.Millisecond}, "b"},
			{span{Kind: node.EventCalled, ID: 3, Parent: 2, Peer: "c", Start: skew + 30*ms, Took: 50 * time.Millisecond}, "b"},
		}))
		if trace.Took != 100 || trace.Hops[0].Arrived != 10 || trace.Hops[1].Start != 30 {
			t.Errorf("with a skew of %v: %+v", time.Duration(skew), trace)
		}
	}
}

func BenchmarkRecord(b *testing.B) {
	e := success(node.EventServed)
	m := warm(e)
	b.ReportAllocs()
	for b.Loop() {
		m.observe(e)
	}
}
