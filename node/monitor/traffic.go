package monitor

import (
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/internal/millis"
)

// Traffic is the requests of one operation, to or from one peer. Either may be "(other)".
type Traffic struct {
	Peer string `json:"peer"`
	Op   string `json:"op"`
	Totals
	Minute Minute `json:"last_minute"`
}

// Totals count from the monitor's start.
type Totals struct {
	Requests uint64 `json:"requests"`
	Errors   uint64 `json:"errors"`
	// Downstream are the Errors that began beyond the node that served the request.
	Downstream uint64 `json:"downstream"`
	Retries    uint64 `json:"retries"`
	Fallbacks  uint64 `json:"fallbacks"`
	Duplicates uint64 `json:"duplicates"`
	// Latency is of the last 1,024 requests of each peer that ran or timed out.
	Latency
}

// Latency is zero if nothing was measured.
type Latency struct {
	P50 Millis `json:"p50_ms"`
	P99 Millis `json:"p99_ms"`
}

// Minute is what ended in the last 60 seconds.
type Minute struct {
	Requests int `json:"requests"`
	// Rate is a second's worth, over the time since the first of them.
	Rate       float64 `json:"rate"`
	Errors     int     `json:"errors"`
	Downstream int     `json:"downstream"`
	Fallbacks  int     `json:"fallbacks"`
	// Began are the Errors that began on this hop, but for cancels, and Code is the last one's.
	Began int       `json:"began"`
	Code  node.Code `json:"code,omitempty"`
	Latency
}

// leastWindow keeps one request from looking like a high rate.
const leastWindow = 5

func (t *edges) traffic(now time.Time) []Traffic {
	all := []Traffic{}
	for _, g := range t.sorted() {
		if snapshot := g.snapshot(); snapshot.requests > 0 {
			all = append(all, Traffic{g.peer, g.op, totalsOf(snapshot), snapshot.minute(now.Unix())})
		}
	}
	return all
}

func totalsOf(snapshots ...*snapshot) (sum Totals) {
	var samples []sample
	for _, t := range snapshots {
		sum.Requests += t.requests
		samples = append(samples, t.samples...)
		for c, n := range t.others {
			switch c.kind {
			case node.EventCalled, node.EventServed:
				sum.Errors += n
				if c.downstream {
					sum.Downstream += n
				}
			case node.EventRetry:
				sum.Retries += n
			case node.EventFallback:
				sum.Fallbacks += n
			case node.EventDuplicate:
				sum.Duplicates += n
			}
		}
	}
	sum.Latency = latencyOf(samples, 0)
	return sum
}

func (t *snapshot) minute(now int64) (m Minute) {
	since := now - int64(len(t.seconds)) + 1
	first, lastBegan := now, since
	for _, s := range t.seconds {
		if s.at < since {
			continue
		}
		m.Requests += s.requests
		m.Errors += s.errors
		m.Downstream += s.downstream
		m.Fallbacks += s.degraded
		m.Began += s.began
		if first = min(first, s.at); s.began > 0 && s.at >= lastBegan {
			lastBegan, m.Code = s.at, s.code
		}
	}
	m.Rate = float64(m.Requests) / float64(max(now-first, leastWindow))
	m.Latency = latencyOf(t.samples, since)
	return m
}

// latencyOf takes percentiles by nearest rank.
func latencyOf(samples []sample, since int64) Latency {
	var took []time.Duration
	for _, s := range samples {
		if s.at >= since {
			took = append(took, s.took)
		}
	}
	if len(took) == 0 {
		return Latency{}
	}
	slices.Sort(took)
	percentile := func(p int) Millis { return millis.Of(took[(len(took)*p+99)/100-1]) }
	return Latency{percentile(50), percentile(99)}
}
