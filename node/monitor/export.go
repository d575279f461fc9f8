package monitor

import (
	"cmp"
	"context"
	"encoding/binary"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/wilco-p2p/wilco/node"
)

const (
	// exportQueue is how many spans may wait for a slow collector.
	exportQueue = 4096
	// exportLinger is how long Close waits for it.
	exportLinger = 2 * time.Second
)

// export turns spans into OpenTelemetry's, off the path of the call. They keep
// the IDs that travelled in traceparent, which is what joins them across nodes.
type export struct {
	provider   *sdktrace.TracerProvider
	queue      chan span
	dropped    atomic.Uint64
	stop, done chan struct{}
	abandon    context.CancelFunc // ends an export that is under way
}

// newExport is nil if spans have nowhere to go. Telemetry that is set up wrongly
// is logged, and stops no node.
func newExport(peer string, to sdktrace.SpanExporter, log *logger) *export {
	if to == nil {
		if to = exporterFromEnv(log); to == nil {
			return nil
		}
	}
	service, err := resource.New(context.Background(), resource.WithTelemetrySDK(),
		resource.WithAttributes(attribute.String("service.name", "wilco"), attribute.String("service.instance.id", peer)),
		resource.WithFromEnv())
	if err != nil {
		log.Error("OTEL_RESOURCE_ATTRIBUTES is partly ignored", "error", err)
	}
	x := &export{queue: make(chan span, exportQueue), stop: make(chan struct{}), done: make(chan struct{})}
	life, abandon := context.WithCancel(context.Background())
	x.abandon = abandon
	x.provider = sdktrace.NewTracerProvider(sdktrace.WithResource(service), sdktrace.WithIDGenerator(givenIDs{}),
		sdktrace.WithBatcher(&reportingExporter{to, life, &x.dropped, log}, sdktrace.WithBlocking()))
	go x.run()
	return x
}

func exporterFromEnv(log *logger) sdktrace.SpanExporter {
	env := func(name string) string { return strings.ToLower(strings.TrimSpace(os.Getenv("OTEL_" + name))) }
	otlp := func(name string) string { return cmp.Or(env("EXPORTER_OTLP_TRACES_"+name), env("EXPORTER_OTLP_"+name)) }
	kind, protocol := env("TRACES_EXPORTER"), otlp("PROTOCOL")
	if env("SDK_DISABLED") == "true" || kind == "none" || kind+otlp("ENDPOINT") == "" {
		return nil
	}
	if kind != "" && kind != "otlp" || protocol != "" && !strings.HasPrefix(protocol, "http/") {
		log.Error("no spans are exported: set OTEL_TRACES_EXPORTER to otlp, and OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf",
			"exporter", kind, "protocol", protocol)
		return nil
	}
	exporter, err := otlptracehttp.New(context.Background())
	if err != nil {
		log.Error("no spans are exported", "error", err)
		return nil
	}
	return exporter
}

// offer never waits.
func (x *export) offer(s *span) {
	if x == nil || !s.Sampled || s.Kind == node.EventDuplicate {
		return
	}
	select {
	case x.queue <- *s:
	default:
		x.dropped.Add(1)
	}
}

func (x *export) run() {
	defer close(x.done)
	tracer := x.provider.Tracer("github.com/wilco-p2p/wilco")
	for {
		select {
		case s := <-x.queue:
			s.replay(tracer)
		case <-x.stop:
			for range len(x.queue) {
				s := <-x.queue
				s.replay(tracer)
			}
			return
		}
	}
}

func (x *export) close() error {
	defer x.abandon()
	defer time.AfterFunc(exportLinger, x.abandon).Stop()
	close(x.stop)
	<-x.done
	return x.provider.Shutdown(context.Background())
}

// replay makes s again as a span of tracer.
func (s *span) replay(tracer trace.Tracer) {
	kind := trace.SpanKindClient
	if s.Kind == node.EventServed {
		kind = trace.SpanKindServer
	}
	ctx := context.WithValue(context.Background(), givenIDs{}, s)
	if s.Parent != 0 {
		ctx = trace.ContextWithSpanContext(ctx, trace.NewSpanContext(trace.SpanContextConfig{
			TraceID: trace.TraceID(s.Trace), SpanID: spanID(s.Parent), TraceFlags: trace.FlagsSampled, Remote: kind == trace.SpanKindServer,
		}))
	}
	_, made := tracer.Start(ctx, s.Op, trace.WithSpanKind(kind), trace.WithTimestamp(time.Unix(0, s.Start)), trace.WithAttributes(
		attribute.String("rpc.system.name", "wilco"), attribute.String("rpc.method", s.Op),
		attribute.String("wilco.request.id", s.Request.String()), attribute.String("wilco.peer.id", s.Peer),
		attribute.Int("wilco.attempts", s.Attempts), attribute.Bool("wilco.replayed", s.Replayed),
		attribute.Float64("wilco.queue.seconds", s.Queued.Seconds()), attribute.Float64("wilco.run.seconds", s.Worked.Seconds()),
	))
	if s.Code != "" {
		made.SetStatus(codes.Error, s.Message)
		made.SetAttributes(attribute.String("error.type", string(s.Code)), attribute.String("wilco.ran", string(s.Ran)),
			attribute.Bool("wilco.error.downstream", s.Origin != ""))
	}
	made.End(trace.WithTimestamp(time.Unix(0, s.end())))
}

func spanID(n uint64) (id trace.SpanID) {
	binary.BigEndian.PutUint64(id[:], n)
	return id
}

// givenIDs is an IDGenerator that takes them from the span in its context.
type givenIDs struct{}

func (key givenIDs) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	s := ctx.Value(key).(*span)
	return trace.TraceID(s.Trace), spanID(s.ID)
}

func (key givenIDs) NewSpanID(ctx context.Context, _ trace.TraceID) trace.SpanID {
	return spanID(ctx.Value(key).(*span).ID)
}

// reportingExporter is an exporter whose failures go to the monitor's log and metrics,
// not to OpenTelemetry's global handler, and that gives up when life ends.
type reportingExporter struct {
	sdktrace.SpanExporter
	life    context.Context
	dropped *atomic.Uint64
	log     *logger
}

func (a *reportingExporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(a.life, cancel)()
	if err := a.SpanExporter.ExportSpans(ctx, spans); err != nil {
		a.dropped.Add(uint64(len(spans)))
		if a.log.failures.Allow() {
			a.log.Warn("spans did not reach the collector", "spans", len(spans), "error", err)
		}
	}
	return nil
}
