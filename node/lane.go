package node

import (
	"fmt"

	"github.com/wilco-p2p/wilco/node/internal/outbox"
)

// What the sends in memory may add up to, however many are on disk. Every lane
// has its floor whatever the others hold, so a dead or slow peer blocks no other.
const (
	maxLanes = 4096
	// A send that its peer has accepted counts only as a flight, so long runs
	// leave the window to short ones.
	floorFlights, laneFlights, nodeFlights = 32, 4096, 16384
	laneWindow                             = 256
	floorBytes, laneBytes, nodeBytes       = 1 << 20, 16 << 20, 256 << 20
)

// load is sends in memory: all, and the count and size of those not yet accepted.
type load struct{ flights, window, bytes int }

// lane is the sends of one operation to one peer. The courier's mutex guards it.
type lane struct {
	name outbox.Lane
	load
	// Those whose Seq is in [next, last] have yet to be drawn.
	next, last uint64
	drawing    bool
}

// fits reports whether l may take on a send of this size. It needs o.mu.
func (o *courier) fits(l *lane, size int) bool {
	flights := l.flights < floorFlights || l.flights < laneFlights && o.load.flights < nodeFlights
	bytes := l.bytes == 0 || l.bytes+size <= floorBytes || l.bytes+size <= laneBytes && o.load.bytes+size <= nodeBytes
	return flights && bytes && l.window < laneWindow
}

// carry adds d to l's load, and forgets a lane that is idle. It needs o.mu.
func (o *courier) carry(l *lane, d load) {
	for _, total := range []*load{&l.load, &o.load} {
		*total = load{total.flights + d.flights, total.window + d.window, total.bytes + d.bytes}
	}
	if l.flights == 0 && !l.drawing && l.next > l.last {
		delete(o.lanes, l.name)
	}
	if d.flights <= 0 {
		o.freed.Broadcast()
	}
}

// room refuses a send that would need one lane too many.
func (o *courier) room(name outbox.Lane) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.lanes[name] == nil && len(o.lanes) >= maxLanes {
		return fmt.Errorf("%w: it is delivering to its limit of %d pairs of peer and operation", outbox.ErrFull, maxLanes)
	}
	return nil
}

// extend notes that a lane has entries in [first, last]. It needs o.mu.
func (o *courier) extend(name outbox.Lane, first, last uint64) {
	l := o.lanes[name]
	if l == nil {
		l = &lane{name: name, next: first}
		o.lanes[name] = l
	}
	l.next, l.last = min(l.next, first), max(l.last, last)
	o.rouse(l)
}

// rouse needs o.mu.
func (o *courier) rouse(l *lane) {
	if o.started && !l.drawing {
		l.drawing = o.tasks.Go(func() { o.draw(l) })
	}
}

// draw launches l's sends in order, until there are no more.
func (o *courier) draw(l *lane) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for l.next <= l.last && o.delivering() {
		next, last := l.next, l.last
		o.mu.Unlock()
		places, err := o.store.Queue(l.name, next, last, laneWindow)
		o.mu.Lock()
		if err != nil {
			o.node.rt.Log.Error("cannot read the outbox", "error", err)
			break
		}
		if l.next = last + 1; len(places) == laneWindow {
			l.next = places[laneWindow-1].Seq + 1
		}
		for _, place := range places {
			o.launch(l, place)
		}
	}
	l.drawing = false
	o.carry(l, load{})
}

// delivering is false once the node has begun to shut down.
func (o *courier) delivering() bool { return o.life.Err() == nil && !o.node.rt.Draining() }

// launch waits until the send fits, and gives it a flight. It needs o.mu.
func (o *courier) launch(l *lane, place outbox.Place) {
	for o.delivering() && !o.fits(l, place.Size) {
		o.freed.Wait()
	}
	f := &flight{courier: o, lane: l, place: place, inWindow: true}
	if o.delivering() && o.tasks.Go(f.fly) {
		o.flights[place.Seq] = f
		o.carry(l, load{1, 1, place.Size})
	}
}

// leaveWindow makes room for the next send in f's lane.
func (f *flight) leaveWindow() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.inWindow {
		f.inWindow = false
		f.carry(f.lane, load{0, -1, -f.place.Size})
	}
}

func (f *flight) land() {
	f.leaveWindow()
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.flights, f.place.Seq)
	f.carry(f.lane, load{flights: -1})
}
