package node

import (
	"context"
	"errors"
	"sync"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/home"
	"github.com/wilco-p2p/wilco/node/internal/outbox"
	"github.com/wilco-p2p/wilco/protocol"
)

// courier delivers the outbox. Each lane is drawn from disk as its budgets allow
// (lane.go), and each send then has a goroutine until it is settled (flight.go).
type courier struct {
	node  *Node
	life  context.Context
	end   context.CancelCauseFunc
	tasks core.Tasks
	// volatile refuses every send, if the directory would not keep them.
	volatile *protocol.Fault

	openMu sync.Mutex
	store  *outbox.Store // nil until there is an outbox; set before any lane exists

	mu      sync.Mutex
	freed   sync.Cond // a lane waits on it for its budgets
	started bool
	lanes   map[outbox.Lane]*lane
	load    load
	flights map[uint64]*flight // by Seq
	watches map[ID]*watch
}

// watch is those who wait for a send to change.
type watch struct {
	changed chan struct{}
	waiters int
}

// errNoOutbox means that nothing has ever been sent from the directory.
var errNoOutbox = errors.New("there is no outbox")

// init opens the outbox only if there is one already.
func (o *courier) init(n *Node) error {
	o.node, o.freed.L = n, &o.mu
	o.life, o.end = context.WithCancelCause(context.Background())
	o.lanes, o.flights, o.watches = map[outbox.Lane]*lane{}, map[uint64]*flight{}, map[ID]*watch{}
	o.volatile = n.home.CheckDurable()
	if n.cfg.CallOnly || !n.home.Has(home.OutboxDir) {
		return nil
	}
	store, err := o.open(true)
	if err != nil {
		return err
	}
	lanes, last, err := store.Lanes()
	if err != nil {
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, name := range lanes {
		o.extend(name, 1, last)
	}
	return nil
}

func (o *courier) open(create bool) (store *outbox.Store, err error) {
	o.openMu.Lock()
	defer o.openMu.Unlock()
	switch {
	case o.life.Err() != nil:
		return nil, errors.New(core.ErrNodeClosed.Message)
	case o.store != nil:
	case !create:
		return nil, errNoOutbox
	default:
		o.store, err = o.node.openOutbox(o.changed)
	}
	return o.store, err
}

func (n *Node) openOutbox(changed func(before, after *outbox.Entry)) (*outbox.Store, error) {
	if err := n.home.Check(); err != nil {
		return nil, err
	}
	c := &n.cfg
	return outbox.Open(n.home.File(home.OutboxDir), outbox.Options{
		MaxSends: c.Limits.Sends, MaxBytes: c.Limits.OutboxBytes,
		Wall: c.Env.Wall, Changed: changed, FS: c.Env.FS, Logger: c.Logger,
	})
}

// withOutbox passes the outbox to use. A call-only node borrows it.
func (n *Node) withOutbox(ctx context.Context, create bool, use func(*outbox.Store) error) error {
	if !n.cfg.CallOnly {
		store, err := n.courier.open(create)
		if err != nil {
			return err
		}
		return use(store)
	}
	if !create && !n.home.Has(home.OutboxDir) {
		return errNoOutbox
	}
	return n.home.Use(ctx, func() error {
		store, err := n.openOutbox(nil)
		if err != nil {
			return err
		}
		// What use wrote is on disk, however the closing goes.
		defer store.Close()
		return use(store)
	})
}

func (o *courier) start() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.started = true
	for _, l := range o.lanes {
		o.rouse(l)
	}
}

// stop leaves every send where the next process will find it. It cancels none.
func (o *courier) stop() error {
	o.end(core.ErrNodeClosed)
	o.openMu.Lock()
	store := o.store
	o.openMu.Unlock()
	if store == nil {
		return nil
	}
	store.StopWaiting()
	o.mu.Lock()
	o.freed.Broadcast()
	o.mu.Unlock()
	o.tasks.CloseAndWait()
	return store.Close()
}

// changed acts on what the store has just written.
func (o *courier) changed(before, after *outbox.Entry) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if after.Queued() && after.Seq != before.Seq {
		o.extend(after.Lane, after.Seq, after.Seq)
	}
	if f := o.flights[before.Seq]; f != nil && f.recall != nil && (after.Seq != before.Seq || after.Cancel != before.Cancel) {
		f.recall()
	}
	if w := o.watches[after.ID]; w != nil {
		close(w.changed)
		delete(o.watches, after.ID)
	}
}

// watch returns a channel that is closed when id's entry next changes.
func (o *courier) watch(id ID) (changed <-chan struct{}, stop func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	w := o.watches[id]
	if w == nil {
		w = &watch{changed: make(chan struct{})}
		o.watches[id] = w
	}
	w.waiters++
	return w.changed, func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		if w.waiters--; w.waiters == 0 && o.watches[id] == w {
			delete(o.watches, id)
		}
	}
}
