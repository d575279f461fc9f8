package node

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/home"
	"github.com/wilco-p2p/wilco/node/internal/peers"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// Node is one peer: it calls others, and serves those that it allows. Its
// methods are safe for concurrent use.
type Node struct {
	cfg      Config
	home     *home.Dir
	identity *transport.Identity
	rt       *core.Runtime
	peers    *peers.Directory
	pools    *core.Pools
	ledger   *dedup.Ledger // nil if the node only calls
	inbound
	outbound

	host      atomic.Pointer[transport.Host] // nil until Start
	startMu   sync.Mutex                     // orders Start and Close
	serveJoin func()
	closeOnce func() error
}

// New loads or creates the node's identity and opens its ledger. It opens no
// socket, so no request can outrun Handle. Shutdown or Close must follow, even
// if Start does not.
func New(cfg Config) (*Node, error) {
	if err := cfg.settle(); err != nil {
		return nil, err
	}
	n := &Node{cfg: cfg, home: &home.Dir{Path: cfg.Dir, FS: cfg.Env.FS}, ledger: cfg.Ledger}
	if err := n.open(); err != nil {
		if n.ledger != cfg.Ledger {
			err = errors.Join(err, n.ledger.Close())
		}
		return nil, errors.Join(err, n.home.Release())
	}
	n.closeOnce, n.serveJoin = sync.OnceValue(n.close), sync.OnceFunc(n.handleJoin)
	if n.peers.ExpectsJoin(0) {
		n.serveJoin()
	}
	if n.ledger != nil {
		n.ledger.OnRenewal(n.announce) // which closes the links whose HELLO named the old ID
	}
	return n, nil
}

// open makes the node's parts, each from those before it.
func (n *Node) open() (err error) {
	cfg, limits := &n.cfg, n.cfg.Limits
	n.identity, err = cfg.identity(n.home)
	if err == nil && !cfg.CallOnly {
		err = n.home.Hold() // The saved peers hold still from now on.
	}
	if err != nil {
		return err
	}
	n.rt = core.NewRuntime(n.ID(), core.Limits{
		Body: limits.Body, Hops: limits.Hops, PeerBytes: limits.PeerBytes, NodeBytes: limits.NodeBytes, Timeout: limits.Timeout,
	}, cfg.Logger, cfg.Env.Wall)
	n.peers, err = n.openPeers()
	if err == nil {
		n.pools, err = n.openPools()
	}
	if err == nil && n.ledger == nil && !cfg.CallOnly {
		n.ledger, err = n.openLedger()
	}
	if err != nil {
		return err
	}
	n.openInbound()
	return n.openOutbound()
}

func (n *Node) openPeers() (*peers.Directory, error) {
	groups := map[string][]string{}
	for name, g := range n.cfg.Groups {
		groups[name] = g.Members
	}
	return peers.Open(peers.Config{
		Names: n.cfg.Peers, Groups: groups, Allow: n.cfg.Allow, Grants: n.cfg.Grants,
		Self: n.identity.ID(), Home: n.home, Runtime: n.rt, Ops: n.opNames,
		OnChange: func() { n.revokeRuns(); n.announce() },
	})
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
func (n *Node) Ready() bool { return n.host.Load() != nil && !n.rt.Draining() }

// Start listens, and dials the peers that the node talked to lately, so that
// their waiting calls resume at once. ctx bounds only the start.
func (n *Node) Start(ctx context.Context) error {
	n.startMu.Lock()
	defer n.startMu.Unlock()
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case n.host.Load() != nil || n.rt.Draining():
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
		n.startSends()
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
	first := n.rt.Drain()
	n.startMu.Unlock()
	if !first {
		return
	}
	for _, link := range n.links() {
		link.Post(&protocol.GoAway{Code: protocol.Draining})
	}
	n.stopQueued()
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
		busy := n.rt.Active.Load() > 0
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
		case <-n.rt.Life.Done():
			return false
		}
	}
	return true
}

// handlerGrace is how long Close waits for cancelled handlers to return.
const handlerGrace = 3 * time.Second

func (n *Node) close() error {
	n.drain()
	if n.stopRuns() {
		ctx, cancel := context.WithTimeout(context.Background(), handlerGrace)
		n.waitWhile(ctx, func() bool { return n.rt.Active.Load() > 0 })
		cancel()
	}
	errs := []error{n.stopSends()}
	n.rt.End()
	for _, link := range n.links() {
		n.flushForgets(link)
	}
	if host := n.host.Load(); host != nil {
		errs = append(errs, host.Close())
	}
	n.rt.Close()
	n.closeInbound()
	if n.ledger != nil {
		errs = append(errs, n.ledger.Close())
	}
	return errors.Join(append(errs, n.home.Release())...)
}
