package simulation

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/node/nodetest"
)

type faultKind string

const (
	// These befall a machine.
	powerLoss faultKind = "power loss"
	shutdown  faultKind = "shutdown"
	lostLease faultKind = "lost lease"
	lostDisk  faultKind = "lost disk"
	rollback  faultKind = "rollback" // lasts from a backup until it is restored
	newPort   faultKind = "new port"
	clockJump faultKind = "clock jump"
	// These befall a path.
	cutLink    faultKind = "cut"
	partition  faultKind = "partition"
	delay      faultKind = "delay"
	loss       faultKind = "loss"
	congestion faultKind = "congestion"
)

// fault is an entry in the log of what went wrong.
type fault struct {
	kind        faultKind
	x, y        *machine // y is nil unless it is of a path
	from, until time.Time
}

// begin logs a fault, which lasts until end.
func (w *world) begin(kind faultKind, x, y *machine) *fault {
	f := &fault{kind: kind, x: x, y: y, from: time.Now()}
	w.locked(func() { w.faults = append(w.faults, f) })
	w.see("fault: " + string(kind))
	if y == nil {
		w.note("%s on %s", kind, x.name)
	} else {
		w.note("%s between %s and %s", kind, x.name, y.name)
	}
	return f
}

func (w *world) end(faults ...*fault) {
	w.locked(func() {
		for _, f := range faults {
			f.until = time.Now()
		}
	})
}

// befell reports whether one of these machines had a fault of one of these kinds in that time.
func (w *world) befell(machines []*machine, from, until time.Time, kinds ...faultKind) bool {
	return slices.ContainsFunc(w.faults, func(f *fault) bool {
		return slices.Contains(kinds, f.kind) && slices.Contains(machines, f.x) && !f.from.After(until) && !f.until.Before(from)
	})
}

// planFaults schedules each just before or after some job begins, where it does most harm.
func (w *world) planFaults(r *rand.Rand) {
	faults := 2 + r.IntN(4)
	if w.has[withBacklog] {
		faults = r.IntN(2) // so that they excuse little of its time
	}
	for range faults {
		j := pick(r, w.jobs)
		x, y := pick(r, j.from), pick(r, j.to)
		if chance(r, 50) {
			x, y = y, x
		}
		// On a long path, the first frames cross some round trips after the call began.
		offset := upTo(r, pick(r, []time.Duration{20 * time.Millisecond, time.Second + 12*w.weather.Latency})) - 10*time.Millisecond
		later(&w.saboteurs, max(j.root().asks[0].at+offset, time.Microsecond), w.randomFault(r, x, y))
	}
	// A power loss that waits for a request's claim.
	for i := 0; w.has[withCrashes] && i < 3; i++ {
		j := pick(r, w.jobs).root()
		x, o := pick(r, j.to), outage{kind: powerLoss, inSync: true, down: upTo(r, 100*time.Millisecond)}
		later(&w.saboteurs, j.asks[0].at-time.Microsecond, func() { x.suffer(o) })
	}
	// A REQUEST that outlasts its link, and arrives after its retry has been answered.
	if j := pick(r, w.jobs).root(); !w.has[withBacklog] && chance(r, 30) {
		slow := nodetest.Conditions{Latency: 8 * time.Second}
		later(&w.saboteurs, j.asks[0].at-time.Microsecond, w.spell(delay, j.from[0], pick(r, j.to), slow, 2*time.Second))
	}
}

func (w *world) randomFault(r *rand.Rand, x, y *machine) func() {
	lasts := upTo(r, 4*time.Second)
	switch n := r.IntN(100); {
	case n < 30:
		o := w.randomOutage(r)
		return func() { x.suffer(o); x.operate(lasts) }
	case n < 44:
		return func() {
			defer w.end(w.begin(partition, x, y))
			w.net.Partition(x.name, y.name)
			time.Sleep(lasts)
			w.net.Heal(x.name, y.name)
		}
	case n < 60:
		return func() { w.end(w.begin(cutLink, x, y)); w.net.Cut(x.name, y.name) }
	case n < 72:
		return w.spell(delay, x, y, nodetest.Conditions{Latency: 4*time.Second + lasts}, 2*time.Second+lasts/8)
	case n < 82:
		return w.spell(loss, x, y, nodetest.Conditions{Latency: 10 * time.Millisecond, Jitter: 300 * time.Millisecond, Loss: 0.4}, lasts)
	}
	by := pick(r, []time.Duration{time.Hour, -time.Hour})
	return func() { x.jump(by) }
}

// spell gives a path other conditions for a while.
func (w *world) spell(kind faultKind, x, y *machine, c nodetest.Conditions, lasts time.Duration) func() {
	return func() {
		defer w.end(w.begin(kind, x, y))
		w.net.SetBetween(x.name, y.name, c)
		time.Sleep(lasts)
		w.net.SetBetween(x.name, y.name, w.weather.Conditions)
	}
}
