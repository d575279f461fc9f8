package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// Node is one peer: it calls others, and serves those that it allows. Its
// methods are safe for concurrent use.
type Node struct {
	cfg      Config
	log      *slog.Logger
	identity *transport.Identity
	ledger   *dedup.Ledger // nil if the node only calls
	unlock   func() error

	// The policies, fixed by New.
	pools   pools
	groups  map[string]*group
	routes  []Route
	breaker *policy.BreakerRules // nil if off
	budget  *policy.BudgetRules  // nil if off
	replies policy.Replies

	ops        operations
	peers      peers
	door       door
	runs       runs
	quota      *policy.Quota
	workers    workers
	observers  observers
	calls      calls
	courier    courier
	inquirers  inquirers
	spareCalls sync.Pool // of *call
	askers     atomic.Uint64
	cancels    atomic.Int64 // being delivered

	// life ends when the node closes, and with it the goroutines in background.
	life       context.Context
	end        context.CancelCauseFunc
	background tasks
	// active counts the calls, questions and deliveries that Shutdown waits for.
	active   atomic.Int64
	draining atomic.Bool
	drained  chan struct{} // closed when draining is set

	host      atomic.Pointer[transport.Host] // nil until Start
	startMu   sync.Mutex                     // orders Start and Close
	closeOnce func() error
}

// New loads or creates the node's identity and opens its ledger. It opens no
// socket, so no request can outrun Handle. Shutdown or Close must follow, even
// if Start does not.
func New(cfg Config) (*Node, error) {
	if err := cfg.settle(); err != nil {
		return nil, err
	}
	n := &Node{cfg: cfg, log: cfg.Logger, drained: make(chan struct{})}
	n.ops.init()
	var err error
	if n.identity, err = cfg.identity(); err != nil {
		return nil, err
	}
	if n.unlock, err = cfg.hold(); err != nil {
		return nil, err
	}
	if err = n.peers.init(&cfg); err == nil { // The saved peers hold still now.
		err = n.initPolicies()
	}
	if err == nil {
		n.ledger, err = cfg.ledger()
	}
	if err != nil {
		return nil, errors.Join(err, n.unlock())
	}
	n.quota = policy.NewQuota(cfg.Limits.PeerBytes, cfg.Limits.NodeBytes)
	n.runs.init()
	n.door.init(n)
	n.life, n.end = context.WithCancelCause(context.Background())
	n.closeOnce = sync.OnceValue(n.close)
	if n.ledger != nil {
		n.ledger.OnRenewal(n.announce) // which closes the links whose HELLO named the old ID
	}
	if err := n.courier.init(n); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

// ID is the node's peer ID.
func (n *Node) ID() string { return n.identity.ID().String() }

// Addrs are where peers can dial a started node, the farthest-reaching first: what
// it announces, its relays (ID@RELAY@host:port), and where it listens (ID@host:port).
// Joined with commas they are one address.
func (n *Node) Addrs() []string {
	var addrs []string
	if host := n.host.Load(); host != nil {
		for _, addr := range host.Addrs() {
			addrs = append(addrs, n.ID()+"@"+addr)
		}
	}
	return addrs
}

// Ready reports whether the node has started and is not shutting down.
func (n *Node) Ready() bool { return n.host.Load() != nil && !n.draining.Load() }

// Start listens, and dials the peers that the node talked to lately, so that
// their waiting calls resume at once. ctx bounds only the start.
func (n *Node) Start(ctx context.Context) error {
	n.startMu.Lock()
	defer n.startMu.Unlock()
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case n.host.Load() != nil || n.draining.Load():
		return errors.New("a node starts only once")
	}
	cfg, err := n.transportConfig()
	if err != nil {
		return err
	}
	host, err := transport.Start(cfg)
	if err != nil {
		return err
	}
	n.host.Store(host)
	if started := n.cfg.Env.Started; started != nil {
		started(host)
	}
	if !n.cfg.CallOnly {
		host.Reconnect()
		n.courier.start()
	}
	return nil
}

// links are those that are open now.
func (n *Node) links() []*transport.Link {
	if host := n.host.Load(); host != nil {
		return host.Links()
	}
	return nil
}

// announce tells linked peers of a change in what they may call.
func (n *Node) announce() {
	if host := n.host.Load(); host != nil {
		host.Announce()
	}
}

// Shutdown refuses new requests, lets running work and calls finish and deliver
// their results, and closes the node. What is still running after DrainTimeout,
// or when ctx ends, is cut short as by Close. A ctx that has already ended, as
// a signal's has, does not prevent the drain. Sends are neither waited for nor
// cancelled: the next node in the directory takes them up.
func (n *Node) Shutdown(ctx context.Context) error {
	if ctx.Err() != nil {
		ctx = context.WithoutCancel(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, n.cfg.DrainTimeout)
	defer cancel()
	n.drain()
	var cut error
	if !n.finishWork(ctx) {
		cut = fmt.Errorf("shutdown cut short the work that was still running: %w", ctx.Err())
	}
	return errors.Join(cut, n.Close())
}

// Close stops the node now. Running handlers are cancelled and, unless they
// reply within a few seconds, are left interrupted as by a crash.
func (n *Node) Close() error { return n.closeOnce() }

func (n *Node) drain() {
	n.startMu.Lock()
	already := n.draining.Swap(true)
	n.startMu.Unlock()
	if already {
		return
	}
	close(n.drained)
	for _, link := range n.links() {
		link.Post(&protocol.GoAway{Code: protocol.Draining})
	}
	for _, r := range n.runs.all() {
		r.stopUnlessStarted(errShutdown)
	}
}

// settle waits until nothing is active.
func (n *Node) settle(ctx context.Context) bool {
	return n.waitWhile(ctx, func() bool { return n.active.Load() > 0 })
}

// finishWork waits until nothing is active, and for large bodies that a link has
// taken but not yet carried, for as long as their peers live.
func (n *Node) finishWork(ctx context.Context) bool {
	probed := map[*transport.Link]bool{}
	defer func() {
		for link := range probed {
			link.Release()
		}
	}()
	return n.waitWhile(ctx, func() bool {
		busy := n.active.Load() > 0
		for _, link := range n.links() {
			if !link.Uploading() {
				continue
			}
			busy = true
			if !probed[link] {
				probed[link] = true
				link.Hold()
			}
		}
		return busy
	})
}

func (n *Node) waitWhile(ctx context.Context, busy func() bool) bool {
	for pause := time.Millisecond; busy(); pause = min(2*pause, 50*time.Millisecond) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return false
		case <-n.life.Done():
			return false
		}
	}
	return true
}

// lastWords is how long Close waits for cancelled handlers to return.
const lastWords = 3 * time.Second

func (n *Node) close() error {
	n.drain()
	for _, r := range n.runs.all() {
		r.Stop(errShutdown)
	}
	if n.runs.len() > 0 {
		ctx, cancel := context.WithTimeout(context.Background(), lastWords)
		n.settle(ctx)
		cancel()
	}
	errs := []error{n.courier.stop()}
	n.end(errClosed)
	for _, link := range n.links() {
		link.Receiver().(*session).flush()
	}
	if host := n.host.Load(); host != nil {
		errs = append(errs, host.Close())
	}
	n.background.closeAndWait()
	n.workers.close()
	n.quota.Close()
	if n.ledger != nil {
		errs = append(errs, n.ledger.Close())
	}
	return errors.Join(append(errs, n.unlock())...)
}
