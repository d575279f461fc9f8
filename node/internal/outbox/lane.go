package outbox

import "fmt"

// What the sends in memory may add up to, however many are on disk. Every lane
// has its floor whatever the others hold, so a dead or slow peer blocks no other.
const (
	maxLanes = 4096
	// A send that its peer has accepted counts only as a delivery, so long runs
	// leave the window to short ones.
	floorDeliveries, laneDeliveries, nodeDeliveries = 32, 4096, 16384
	laneWindow                                      = 256
	floorBytes, laneBytes, nodeBytes                = 1 << 20, 16 << 20, 256 << 20
)

// load is sends in memory: all, and the count and size of those not yet accepted.
type load struct{ deliveries, window, bytes int }

// laneQueue is how far a Lane has been loaded. The dispatcher's mutex guards it.
type laneQueue struct {
	name Lane
	load
	// Those whose Seq is in [next, last] have yet to be loaded.
	next, last uint64
	loading    bool
}

// fits reports whether l may take on a send of this size. It needs d.mu.
func (d *Dispatcher) fits(l *laneQueue, size int) bool {
	deliveries := l.deliveries < floorDeliveries || l.deliveries < laneDeliveries && d.load.deliveries < nodeDeliveries
	bytes := l.bytes == 0 || l.bytes+size <= floorBytes || l.bytes+size <= laneBytes && d.load.bytes+size <= nodeBytes
	return deliveries && bytes && l.window < laneWindow
}

// addLoad adds more to l's load, and forgets a lane that is idle. It needs d.mu.
func (d *Dispatcher) addLoad(l *laneQueue, more load) {
	for _, total := range []*load{&l.load, &d.load} {
		*total = load{total.deliveries + more.deliveries, total.window + more.window, total.bytes + more.bytes}
	}
	if l.deliveries == 0 && !l.loading && l.next > l.last {
		delete(d.lanes, l.name)
	}
	if more.deliveries <= 0 {
		d.freed.Broadcast()
	}
}

// room refuses a send that would need one lane too many.
func (d *Dispatcher) room(name Lane) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.lanes[name] == nil && len(d.lanes) >= maxLanes {
		return fmt.Errorf("%w: it is delivering to its limit of %d pairs of peer and operation", ErrFull, maxLanes)
	}
	return nil
}

// extend notes that a lane has entries in [first, last]. It needs d.mu.
func (d *Dispatcher) extend(name Lane, first, last uint64) {
	l := d.lanes[name]
	if l == nil {
		l = &laneQueue{name: name, next: first}
		d.lanes[name] = l
	}
	l.next, l.last = min(l.next, first), max(l.last, last)
	d.wake(l)
}

// wake starts to load l, unless that is under way. It needs d.mu.
func (d *Dispatcher) wake(l *laneQueue) {
	if d.started && !l.loading {
		l.loading = d.tasks.Go(func() { d.loadLane(l) })
	}
}

// loadLane launches l's sends in order, until there are no more.
func (d *Dispatcher) loadLane(l *laneQueue) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for l.next <= l.last && d.delivering() {
		next, last := l.next, l.last
		d.mu.Unlock()
		places, err := d.store.Queue(l.name, next, last, laneWindow)
		d.mu.Lock()
		if err != nil {
			d.rt.Log.Error("cannot read the outbox", "error", err)
			break
		}
		l.next = last + 1
		if len(places) == laneWindow {
			l.next = places[laneWindow-1].Seq + 1
		}
		for _, place := range places {
			d.launch(l, place)
		}
	}
	l.loading = false
	d.addLoad(l, load{})
}

// delivering is false once the node has begun to shut down.
func (d *Dispatcher) delivering() bool { return d.life.Err() == nil && !d.rt.Draining() }

// launch waits until the send fits, and gives it a delivery. It needs d.mu.
func (d *Dispatcher) launch(l *laneQueue, place Place) {
	for d.delivering() && !d.fits(l, place.Size) {
		d.freed.Wait()
	}
	f := &delivery{Dispatcher: d, lane: l, place: place, inWindow: true}
	if d.delivering() && d.tasks.Go(f.run) {
		d.deliveries[place.Seq] = f
		d.addLoad(l, load{1, 1, place.Size})
	}
}

// leaveWindow makes room for the next send in f's lane.
func (f *delivery) leaveWindow() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.inWindow {
		f.inWindow = false
		f.addLoad(f.lane, load{0, -1, -f.place.Size})
	}
}

// finish gives back the send's place in memory.
func (f *delivery) finish() {
	f.leaveWindow()
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.deliveries, f.place.Seq)
	f.addLoad(f.lane, load{deliveries: -1})
}
