package monitor_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/monitor"
)

// collector keeps its spans when it is shut down.
type collector struct{ *tracetest.InMemoryExporter }

func (collector) Shutdown(context.Context) error { return nil }

func TestSpansJoinAcrossNodes(t *testing.T) {
	run(t, "a b c", func(t *testing.T, w *world) {
		got := collector{tracetest.NewInMemoryExporter()}
		w.start("a", "", "", monitor.Config{Exporter: got})
		w.start("b", "a", "", monitor.Config{Exporter: got})
		w.start("c", "b", "", monitor.Config{Exporter: got})
		id := w.call("a", "b c 1s fail boom")
		for _, m := range w.monitors {
			must(t, m.Close())
		}
		childOf := map[trace.SpanID]tracetest.SpanStub{}
		for _, s := range got.GetSpans() {
			childOf[s.Parent.SpanID()] = s
		}
		equal(t, len(got.GetSpans()), 4)
		var parent trace.SpanID
		for _, kind := range []trace.SpanKind{trace.SpanKindClient, trace.SpanKindServer, trace.SpanKindClient, trace.SpanKindServer} {
			s := childOf[parent]
			equal(t, s.SpanKind, kind)
			equal(t, s.SpanContext.TraceID(), trace.TraceID(id))
			equal(t, s.Status.Code, codes.Error)
			equal(t, s.EndTime.Sub(s.StartTime).Round(time.Second), time.Second)
			parent = s.SpanContext.SpanID()
		}
	})
}

// deaf is a collector that never answers.
type deaf struct{ sdktrace.SpanExporter }

func (deaf) ExportSpans(ctx context.Context, _ []sdktrace.ReadOnlySpan) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestAStuckCollectorDelaysNoCallAndCloseLittle(t *testing.T) {
	run(t, "a", func(t *testing.T, w *world) {
		a := w.start("a", "", "", monitor.Config{Exporter: deaf{tracetest.NewNoopExporter()}})
		begun := time.Now()
		for range 8000 {
			_, _ = a.Call(t.Context(), "nobody", "work", nil)
		}
		equal(t, time.Since(begun), 0)
		must(t, w.monitors["a"].Close())
		equal(t, time.Since(begun), 2*time.Second)
		contains(t, scrape(t, w.monitors["a"]), "wilco_spans_dropped_total 8000")
	})
}

func TestTheStandardVariablesChooseTheCollector(t *testing.T) {
	posts := make(chan string, 8)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		posts <- r.URL.Path + " " + r.Header.Get("Team") + " " + string(body)
	}))
	defer server.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.URL)
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "team=blue")
	t.Setenv("OTEL_SERVICE_NAME", "planner")
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "1")
	watchOneCall := func() (*node.Node, *monitor.Monitor) {
		n, err := node.New(node.Config{})
		must(t, err)
		m := watched(t, n, plain)
		_, _ = n.Call(t.Context(), "nobody", "summarize", nil)
		return n, m
	}
	n, m := watchOneCall()
	contains(t, <-posts, "/v1/traces blue ", "planner", "summarize", n.ID())
	must(t, errors.Join(n.Close(), m.Close()))

	t.Setenv("OTEL_SDK_DISABLED", " TRUE")
	n, m = watchOneCall()
	must(t, errors.Join(n.Close(), m.Close()))
	equal(t, len(posts), 0)
}
