package outbox

import (
	"context"
	"errors"
	"sync"

	"github.com/wilco-p2p/wilco/node/internal/caller"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/home"
	"github.com/wilco-p2p/wilco/protocol"
)

// Config is what a Dispatcher needs of its node.
type Config struct {
	Runtime *core.Runtime
	Caller  *caller.Caller
	Home    *home.Dir
	// CallOnly means that the node delivers nothing, and borrows the store for each use.
	CallOnly bool
	// MaxSends and MaxBytes are as in Options.
	MaxSends int
	MaxBytes int64
}

// Dispatcher takes sends into the outbox, and delivers them. Each lane is loaded from
// disk as its limits allow (lane.go), and each send then has a goroutine until there
// is nothing more to ask its peer (delivery.go). It is safe for concurrent use.
type Dispatcher struct {
	cfg   Config
	rt    *core.Runtime
	life  context.Context
	end   context.CancelCauseFunc
	tasks core.Tasks
	// volatile refuses every send, if the directory would not keep them.
	volatile *protocol.Fault

	openMu sync.Mutex
	store  *Store // nil until there is an outbox; set before any lane exists

	mu         sync.Mutex
	freed      sync.Cond // a lane waits on it for its budgets
	started    bool
	lanes      map[Lane]*laneQueue
	load       load
	deliveries map[uint64]*delivery // by Seq
	watches    map[protocol.ID]*watch
}

// watch is those who wait for a send to change.
type watch struct {
	changed chan struct{}
	waiters int
}

// ErrNoOutbox means that nothing has ever been sent from the directory.
var ErrNoOutbox = errors.New("there is no outbox")

var errStopped = errors.New(core.ErrNodeClosed.Message)

// NewDispatcher opens the store only if there is one already. Stop must follow.
func NewDispatcher(cfg Config) (*Dispatcher, error) {
	d := &Dispatcher{
		cfg: cfg, rt: cfg.Runtime, volatile: cfg.Home.CheckDurable(),
		lanes: map[Lane]*laneQueue{}, deliveries: map[uint64]*delivery{}, watches: map[protocol.ID]*watch{},
	}
	d.freed.L = &d.mu
	d.life, d.end = context.WithCancelCause(context.Background())
	if cfg.CallOnly || !cfg.Home.Has(home.OutboxDir) {
		return d, nil
	}
	if err := d.findLanes(); err != nil {
		return nil, errors.Join(err, d.Stop())
	}
	return d, nil
}

// findLanes notes the lanes in which an earlier process left sends.
func (d *Dispatcher) findLanes() error {
	store, err := d.open(true)
	if err != nil {
		return err
	}
	lanes, last, err := store.Lanes()
	if err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, name := range lanes {
		d.extend(name, 1, last)
	}
	return nil
}

func (d *Dispatcher) open(create bool) (store *Store, err error) {
	d.openMu.Lock()
	defer d.openMu.Unlock()
	switch {
	case d.life.Err() != nil:
		return nil, errStopped
	case d.store != nil:
	case !create:
		return nil, ErrNoOutbox
	default:
		d.store, err = d.openStore(d.changed)
	}
	return d.store, err
}

func (d *Dispatcher) openStore(changed func(before, after *Entry)) (*Store, error) {
	dir := d.cfg.Home
	if err := dir.Check(); err != nil {
		return nil, err
	}
	return Open(dir.File(home.OutboxDir), Options{
		MaxSends: d.cfg.MaxSends, MaxBytes: d.cfg.MaxBytes, Wall: d.rt.Wall, Changed: changed, FS: dir.FS, Logger: d.rt.Log,
	})
}

// withStore passes the store to use. A call-only node borrows it.
func (d *Dispatcher) withStore(ctx context.Context, create bool, use func(*Store) error) error {
	if !d.cfg.CallOnly {
		store, err := d.open(create)
		if err != nil {
			return err
		}
		return use(store)
	}
	if !create && !d.cfg.Home.Has(home.OutboxDir) {
		return ErrNoOutbox
	}
	return d.cfg.Home.Use(ctx, func() error {
		store, err := d.openStore(nil)
		if err != nil {
			return err
		}
		// What use wrote is on disk, however the closing goes.
		defer store.Close()
		return use(store)
	})
}

// Start begins to deliver.
func (d *Dispatcher) Start() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.started = true
	for _, l := range d.lanes {
		d.wake(l)
	}
}

// Stop leaves every send where the next process will find it. It cancels none.
func (d *Dispatcher) Stop() error {
	d.end(core.ErrNodeClosed)
	d.openMu.Lock()
	store := d.store
	d.openMu.Unlock()
	if store == nil {
		return nil
	}
	store.StopWaiting()
	d.mu.Lock()
	d.freed.Broadcast()
	d.mu.Unlock()
	d.tasks.CloseAndWait()
	return store.Close()
}

// changed acts on what the store has just written.
func (d *Dispatcher) changed(before, after *Entry) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if after.Queued() && after.Seq != before.Seq {
		d.extend(after.Lane, after.Seq, after.Seq)
	}
	if f := d.deliveries[before.Seq]; f != nil && f.interrupt != nil && (after.Seq != before.Seq || after.Cancel != before.Cancel) {
		f.interrupt()
	}
	if w := d.watches[after.ID]; w != nil {
		close(w.changed)
		delete(d.watches, after.ID)
	}
}

// watch returns a channel that is closed when id's entry next changes.
func (d *Dispatcher) watch(id protocol.ID) (changed <-chan struct{}, stop func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	w := d.watches[id]
	if w == nil {
		w = &watch{changed: make(chan struct{})}
		d.watches[id] = w
	}
	w.waiters++
	return w.changed, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		w.waiters--
		if w.waiters == 0 && d.watches[id] == w {
			delete(d.watches, id)
		}
	}
}
