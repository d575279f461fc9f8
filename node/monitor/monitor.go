// Package monitor shows what a node is doing, and what the chain of nodes around
// it is doing: Prometheus metrics, OpenTelemetry spans, logs, a status report,
// traces that need no collector, and a live page.
//
//	m, err := monitor.New(n, monitor.Config{Metrics: ":9464", Dashboard: "127.0.0.1:4712"})
//	defer m.Close()
//
// All of it is built from node.Events, in memory of a fixed size. Nodes show one
// another their part through the operation node.OpInspect, which needs a grant
// of its own.
package monitor

import (
	"cmp"
	"errors"
	"log/slog"
	"slices"
	"sync"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/internal/millis"
)

// Millis is a duration that JSON carries as a number of milliseconds.
type Millis = millis.Millis

// Config says where a Monitor's findings go. With the zero Config it opens no
// socket, unless the OTEL_* variables name a collector.
type Config struct {
	// Metrics is a HOST:PORT at which to serve /metrics, to anyone who can reach it.
	Metrics string
	// Dashboard is a loopback HOST:PORT at which to serve the live page; see
	// Monitor.DashboardURL.
	Dashboard string
	// Logger gets failures as warnings, and all else at the debug level. The
	// default is slog.Default.
	Logger *slog.Logger
	// Exporter gets the spans, in place of the one that the OTEL_* variables
	// describe. Close shuts it down.
	Exporter sdktrace.SpanExporter
	// Dir is where Close leaves the node's last calls, so that another process
	// can trace what a short-lived one did. By default nothing is written.
	Dir string
}

// Monitor watches one node. Its methods are safe for concurrent use.
type Monitor struct {
	node    *node.Node
	log     *logger
	callLog callLog
	export  *export // nil if spans go nowhere

	history       history
	calls, served edges
	// inspections holds a token for each that is being answered.
	inspections chan struct{}

	metrics, dashboard *Server
	closers            []func() error
	closeOnce          func() error
}

// New begins to watch n, before or after its Start, and registers node.OpInspect
// on it. So a node has one Monitor in its life.
func New(n *node.Node, cfg Config) (*Monitor, error) {
	m := &Monitor{
		node: n, log: newLogger(cmp.Or(cfg.Logger, slog.Default())), callLog: callLog{cfg.Dir},
		inspections: make(chan struct{}, maxInspections),
	}
	m.closeOnce = sync.OnceValue(m.close)
	if err := m.open(&cfg); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	n.Handle(node.OpInspect, m.inspect, node.Idempotent(), node.DefaultTimeout(hopTimeout))
	stop := n.Observe(m.observe)
	m.closers = append(m.closers, func() error {
		stop()
		if err := m.callLog.write(m.history.lastCalls(callLogCalls)); err != nil {
			m.log.Debug("the last calls were not kept for tracing", "error", err)
		}
		return nil
	})
	return m, nil
}

func (m *Monitor) open(cfg *Config) (err error) {
	m.export = newExport(m.node.ID(), cfg.Exporter, m.log)
	if m.export != nil {
		m.closers = append(m.closers, m.export.close)
	}
	if cfg.Metrics != "" {
		m.metrics, err = serveMetrics(cfg.Metrics, m.Metrics())
		if err != nil {
			return err
		}
		m.closers = append(m.closers, m.metrics.Close)
	}
	if cfg.Dashboard != "" {
		m.dashboard, err = ServeDashboard(cfg.Dashboard, m)
		if err != nil {
			return err
		}
		m.closers = append(m.closers, m.dashboard.Close)
	}
	return nil
}

// MetricsURL is where Config.Metrics is served, or empty.
func (m *Monitor) MetricsURL() string { return m.metrics.URL() }

// DashboardURL is where Config.Dashboard is served, or empty. It holds a secret.
func (m *Monitor) DashboardURL() string { return m.dashboard.URL() }

// Close stops watching, and gives the last spans two seconds to reach their
// collector. Close the node first, so that they are all there.
func (m *Monitor) Close() error { return m.closeOnce() }

func (m *Monitor) close() error {
	var errs []error
	for _, f := range slices.Backward(m.closers) {
		errs = append(errs, f())
	}
	return errors.Join(errs...)
}

// observe runs on the path of every call. For a success it allocates nothing.
func (m *Monitor) observe(e node.Event) {
	if e.Op == node.OpInspect {
		return // looking must not change what is seen
	}
	m.log.event(&e)
	switch e.Kind {
	case node.EventServed, node.EventDuplicate:
		m.served.ofRequest(&e).count(&e)
	default:
		if e.Op == "" && e.Kind != node.EventBreaker {
			return // a link, or a query about a request that is not itself one
		}
		m.calls.ofCall(&e).count(&e)
	}
	if s, ok := spanOf(&e); ok {
		m.history.add(&s)
		m.export.offer(&s)
	}
}
