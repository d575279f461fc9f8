package simulation

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

// planFaults schedules each just before or after some job begins, where it does most harm.
func (w *world) planFaults(r *rand.Rand) {
	for range 2 + r.IntN(4) {
		j := pick(r, w.jobs)
		at := max(j.asks[0].at+upTo(r, pick(r, []time.Duration{20 * time.Millisecond, time.Second}))-10*time.Millisecond, time.Microsecond)
		x, y := j.from, j.to
		if chance(r, 50) {
			x, y = y, x
		}
		later(&w.faults, at, w.fault(r, x, y))
	}
	// A REQUEST that outlasts its link, and arrives after its retry has been answered.
	if j := pick(r, w.jobs); chance(r, 30) {
		slow := nodetest.Conditions{Latency: 8 * time.Second}
		later(&w.faults, j.asks[0].at-time.Microsecond, w.spell("delay", j.from, j.to, slow, 2*time.Second))
	}
}

func (w *world) fault(r *rand.Rand, x, y *machine) func() {
	lasts := upTo(r, 4*time.Second)
	switch n := r.IntN(100); {
	case n < 25:
		o := randomOutage(r)
		return func() { x.suffer(o); x.operate(lasts) }
	case n < 40:
		return func() {
			w.begin("partition", x, y)
			w.net.Partition(x.name, y.name)
			time.Sleep(lasts)
			w.net.Heal(x.name, y.name)
		}
	case n < 55:
		return func() { w.begin("cut", x, y); w.net.Cut(x.name, y.name) }
	case n < 70:
		return w.spell("delay", x, y, nodetest.Conditions{Latency: 4*time.Second + lasts}, 2*time.Second+lasts/8)
	case n < 80:
		return w.spell("loss", x, y, nodetest.Conditions{Latency: 10 * time.Millisecond, Jitter: 300 * time.Millisecond, Loss: 0.4}, lasts)
	}
	by := pick(r, []time.Duration{time.Hour, -time.Hour})
	return func() { x.jump(by) }
}

func randomOutage(r *rand.Rand) outage {
	return outage{
		graceful: chance(r, 20), loseDisk: chance(r, 25), move: chance(r, 20),
		down: upTo(r, pick(r, []time.Duration{100 * time.Millisecond, 3 * time.Second})),
	}
}

func (w *world) begin(fault string, x, y *machine) {
	see("fault: " + fault)
	w.note("%s between %s and %s", fault, x.name, y.name)
}

func (w *world) spell(fault string, x, y *machine, c nodetest.Conditions, lasts time.Duration) func() {
	return func() {
		w.begin(fault, x, y)
		w.net.SetBetween(x.name, y.name, c)
		time.Sleep(lasts)
		w.net.SetBetween(x.name, y.name, nodetest.Conditions{Latency: w.weather.Latency})
	}
}

// jump keeps the clock within an hour of the truth.
func (m *machine) jump(by time.Duration) {
	m.locked(func() {
		if m.skew == by {
			by = -by
		}
		m.skew, m.jumped = m.skew+by, true
	})
	see("fault: clock jump")
	m.note("%s's clock jumps %v", m.name, by)
	m.host.JumpClock(by)
}

// operate is the machine's operator, who after a while resolves some of what is interrupted.
func (m *machine) operate(after time.Duration) {
	time.Sleep(after)
	p := m.up()
	list, _ := p.Requests(context.Background(), 0) // it may have just stopped
	for _, s := range list {
		j := m.jobOf(s.ID)
		if s.Direction != node.Inbound || s.State != node.StateInterrupted || j == nil || j.resolution.Decision == "" {
			continue
		}
		r := j.resolution
		r.ID, r.Caller = s.ID, s.Peer
		if p.Resolve(context.Background(), r) == nil {
			see("resolved: " + string(r.Decision))
			m.note("%v is resolved: %s", j, r.Decision)
			m.locked(func() { j.resolved++ })
		}
	}
}

func (w *world) jobOf(id node.ID) (found *job) {
	w.locked(func() {
		for _, j := range w.jobs {
			if j.id == id {
				found = j
			}
		}
	})
	return found
}
