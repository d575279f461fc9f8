package monitor

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/wilco-p2p/wilco/node"
)

// Metrics serves the node's metrics, with those of the process and Go's runtime.
func (m *Monitor) Metrics() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.Collector(), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8})
}

// Collector is the node's metrics, for a registry of the program's own. For
// several nodes in one registry, use prometheus.WrapRegistererWith.
func (m *Monitor) Collector() prometheus.Collector { return collector{m} }

type collector struct{ *Monitor }

// Describe names nothing, because a metric appears only with its first event.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	status := c.node.Status()
	s := &scrape{out: out, names: status.Names, descs: map[string]*prometheus.Desc{}}
	s.edges(&c.calls, "calls", "Calls that this node made")
	s.edges(&c.served, "requests", "Requests that this node served or refused")
	s.breakers(breakersOf(&status), c.calls.load())
	for _, p := range poolsOf(&status) {
		pool := labels{{"pool", p.Name}}
		s.gauge("pool_running", "Work that holds a slot.", p.Running, pool)
		s.gauge("pool_concurrency", "Slots.", p.Concurrency, pool)
		s.gauge("pool_queued", "Work that waits for a slot.", p.Queued, pool)
		s.gauge("pool_queue_limit", "How much work may wait.", p.Queue, pool)
		s.gauge("pool_overdue", "Handlers that were told to stop, and still hold a slot.", len(p.Overdue), pool)
	}
	for _, op := range status.Ops {
		if op.Name != node.OpInspect {
			s.value("op_timeout_seconds", "The deadline of calls that set none.", prometheus.GaugeValue, op.Timeout.Seconds(), labels{{"op", op.Name}})
		}
	}
	s.gauge("links", "Open connections.", len(status.Links), nil)
	s.gauge("ledger_records", "Requests that the ledger remembers.", status.Ledger.Records, nil)
	s.value("ledger_bytes", "The size of the ledger's records.", prometheus.GaugeValue, float64(status.Ledger.Bytes), nil)
	s.gauge("ledger_interrupted", "Requests that a crash cut short, and that await their operator.", status.Ledger.Interrupted, nil)
	s.gauge("outbox_sends", "Sends that are on their way, or have failed and are still kept.", status.Outbox.Sends, nil)
	s.value("outbox_bytes", "The size of the outbox's entries.", prometheus.GaugeValue, float64(status.Outbox.Bytes), nil)
	if c.export != nil {
		s.counter("spans_dropped_total", "Spans that never reached the collector.", c.export.dropped.Load(), nil)
	}
}

// scrape is one reading of the metrics.
type scrape struct {
	out   chan<- prometheus.Metric
	names Names
	descs map[string]*prometheus.Desc
}

// labels are pairs of name and value.
type labels [][2]string

func (l labels) with(name, value string) labels {
	return append(l[:len(l):len(l)], [2]string{name, value})
}

func (s *scrape) labelsOf(key edgeKey) labels {
	return labels{{"peer", cmp.Or(s.names[key.peer], key.peer)}, {"op", key.op}}
}

func (s *scrape) edges(table *edges, noun, help string) {
	for _, g := range table.sorted() {
		t, l := g.snapshot(), s.labelsOf(g.edgeKey)
		if g.op != "" {
			s.counter(noun+"_total", help+".", t.requests, l)
		}
		for phase := range t.phases {
			s.histogram(noun+"_duration_seconds", help+", by phase: total, queue, run and, for a call, wire.",
				&t.phases[phase], l.with("phase", phaseNames[phase]))
		}
		for c, n := range t.others {
			switch c.kind {
			case node.EventCalled, node.EventServed:
				origin := "here"
				if c.downstream {
					origin = "downstream"
				}
				s.counter(noun+"_failed_total", help+" that failed, by whether that began on this hop or downstream.",
					n, l.with("code", c.detail).with("origin", origin))
			case node.EventDuplicate:
				s.counter("duplicates_total", "Repeated requests that joined their run, or were replayed.", n, l)
			case node.EventRetry:
				s.counter("retries_total", "Errors after which a call tried again.", n, l)
			case node.EventRetryDenied:
				s.counter("retries_denied_total", "Retries that the peer's budget did not allow.", n, l)
			case node.EventHedge:
				s.counter("hedges_total", "Slow calls that were made at this peer too.", n, l)
			case node.EventFallback:
				s.counter("fallbacks_total", "Failed calls that a degraded reply stood in for.", n, l.with("kind", c.detail))
			case node.EventBreaker:
				s.counter("breaker_changes_total", "Changes of a breaker, by its new state.", n, l.with("state", c.detail))
			}
		}
	}
}

// breakers uses the labels that edges already have.
func (s *scrape) breakers(open []Breaker, known map[edgeKey]*edge) {
	counts := map[edgeKey]int{}
	for _, b := range open {
		for _, key := range []edgeKey{{b.Peer, b.Op}, {b.Peer, otherLabel}, {otherLabel, otherLabel}} {
			if known[key] != nil {
				counts[key]++
				break
			}
		}
	}
	for key := range known {
		s.gauge("breakers_open", "Breakers that are open or half-open. That of a whole peer has no op.", counts[key], s.labelsOf(key))
	}
}

func (s *scrape) gauge(name, help string, n int, l labels) {
	s.value(name, help, prometheus.GaugeValue, float64(n), l)
}

func (s *scrape) counter(name, help string, n uint64, l labels) {
	s.value(name, help, prometheus.CounterValue, float64(n), l)
}

func (s *scrape) value(name, help string, kind prometheus.ValueType, v float64, l labels) {
	desc, values := s.describe(name, help, l)
	s.out <- prometheus.MustNewConstMetric(desc, kind, v, values...)
}

func (s *scrape) histogram(name, help string, h *histogram, l labels) {
	var count uint64
	buckets := make(map[float64]uint64, len(bounds))
	for i, n := range h.buckets {
		if count += n; i < len(bounds) {
			buckets[bounds[i].Seconds()] = count
		}
	}
	if count > 0 {
		desc, values := s.describe(name, help, l)
		s.out <- prometheus.MustNewConstHistogram(desc, count, h.seconds, buckets, values...)
	}
}

func (s *scrape) describe(name, help string, l labels) (_ *prometheus.Desc, values []string) {
	var names []string
	for _, pair := range l {
		names, values = append(names, pair[0]), append(values, strings.ToValidUTF8(pair[1], "\uFFFD"))
	}
	if s.descs[name] == nil {
		s.descs[name] = prometheus.NewDesc("wilco_"+name, help, names, nil)
	}
	return s.descs[name], values
}
