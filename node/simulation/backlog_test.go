package simulation

import (
	"math/rand/v2"
	"slices"
	"time"
)

const (
	// backlogBytes takes 82 s on the narrow path, which is longer than a stamp lasts.
	backlogBytes = 2560 << 10
	// backlogSlack is how much longer than the link needs a backlog may take.
	backlogSlack = 1.2
)

// planBacklog has a ask b for more than their path can carry in a minute, all at once.
func (w *world) planBacklog(r *rand.Rand) {
	a, b := w.machines[0], w.machines[1]
	size, at := pick(r, []int{20 << 10, 64 << 10, 320 << 10}), upTo(r, time.Second)
	ways := pick(r, [][]string{{byCall}, {bySend}, {byCall, byStream, bySend}})
	for range backlogBytes / size {
		j := w.addJob([]*machine{a}, b, opPlain)
		j.backlog, j.padding = true, size
		j.asks = []*ask{{by: pick(r, ways), at: at + upTo(r, time.Millisecond), timeout: calm}}
		if chance(r, 10) {
			j.asks[0].timeout = upTo(r, 40*time.Second) // it may well pass in the queue
		}
	}
	later(&w.saboteurs, at, func() {
		f := w.begin(congestion, a, b)
		w.locked(func() { f.until = f.from.Add(w.backlogTime()) })
	})
}

// transfer is how long one path needs for the bodies and replies of the jobs that match.
func (w *world) transfer(matches func(*job) bool) time.Duration {
	if w.weather.BitsPerSecond == 0 {
		return 0
	}
	bytes := 0
	for _, j := range w.jobs {
		if matches(j) && j.parent == nil {
			bytes += len(j.asks) * ((1+j.declines)*j.padding + (j.chunks+2)/2*j.filler)
		}
	}
	return time.Duration(bytes) * 8 * time.Second / time.Duration(w.weather.BitsPerSecond)
}

func (w *world) backlogTime() time.Duration {
	return time.Duration(backlogSlack * float64(w.transfer(func(*job) bool { return true })))
}

// checkBacklog wants it done in time, counted from when the last fault was over.
func (w *world) checkBacklog() {
	for _, j := range w.jobs {
		if !j.backlog {
			continue
		}
		from := j.asks[0].began
		for _, o := range w.obstacles(j) {
			if o.kind != congestion && o.until.After(from) {
				from = o.until
			}
		}
		due := from.Add(w.backlogTime())
		if i := slices.IndexFunc(j.reports, func(r *report) bool { return r.ask != nil && r.at.After(due) }); i >= 0 {
			w.complain("slow backlog", "%v ended at %.1f, and was due by %.1f", j, w.clock(j.reports[i].at), w.clock(due))
			return
		}
	}
}
