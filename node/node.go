package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/caller"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/home"
	"github.com/wilco-p2p/wilco/node/internal/links"
	"github.com/wilco-p2p/wilco/node/internal/outbox"
	"github.com/wilco-p2p/wilco/node/internal/peers"
	"github.com/wilco-p2p/wilco/node/internal/receiver"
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
	receiver *receiver.Receiver
	caller   *caller.Caller
	outbox   *outbox.Dispatcher
	links    links.Links

	serveJoin func()
	closeOnce func() error
}

// ID is the node's peer ID.
func (n *Node) ID() string { return n.rt.ID }

// Addrs are where peers can dial a started node, the farthest-reaching first: what
// it announces, its relays (ID@RELAY@host:port), and where it listens (ID@host:port).
// Joined with commas they are one address.
func (n *Node) Addrs() (addrs []string) {
	for _, addr := range n.links.Addrs() {
		addrs = append(addrs, n.ID()+"@"+addr)
	}
	return addrs
}

// Ready reports whether the node has started and is not shutting down.
func (n *Node) Ready() bool { return n.links.Started() && !n.rt.Draining() }

// Start listens, and dials the peers that the node talked to lately, so that
// their waiting calls resume at once. ctx bounds only the start.
func (n *Node) Start(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	c := &n.cfg
	cfg := transport.Config{
		Identity: n.identity, Listen: c.Listen, Announce: c.Announce, StayRelayed: c.StayRelayed, Relay: c.Relay, LAN: c.LAN,
		DeadAfter: c.DeadAfter, DialTimeout: c.DialTimeout, Book: n.home.File(home.BookFile), ReadOnlyBook: c.CallOnly, Network: c.Env.Network,
	}
	if n.ledger != nil && len(cfg.Listen) == 0 && (len(n.ownOps()) > 0 || c.Relay) {
		cfg.Listen = []string{fmt.Sprintf(":%d", protocol.DefaultPort)}
	}
	return n.links.Start(cfg, c.Connect, c.Via, func(host *transport.Host) {
		if c.Env.Started != nil {
			c.Env.Started(host)
		}
		if !c.CallOnly {
			host.Reconnect()
			n.outbox.Start()
		}
	})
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
	n.links.Drain()
	var cut error
	if !n.links.FinishWork(ctx) {
		cut = fmt.Errorf("shutdown cut short the work that was still running: %w", ctx.Err())
	}
	return errors.Join(cut, n.Close())
}

// Close stops the node now. Running handlers are cancelled and, unless they
// reply within a few seconds, are left interrupted as by a crash.
func (n *Node) Close() error { return n.closeOnce() }

// handlerGrace is how long Close waits for cancelled handlers to return.
const handlerGrace = 3 * time.Second

func (n *Node) close() error {
	n.links.Drain()
	if n.receiver.StopHandlers() {
		ctx, cancel := context.WithTimeout(context.Background(), handlerGrace)
		n.rt.WaitWhile(ctx, func() bool { return n.rt.Active.Load() > 0 })
		cancel()
	}
	err := n.outbox.Stop()
	n.rt.End()
	err = errors.Join(err, n.links.Close())
	n.rt.Close()
	n.receiver.Close()
	if n.ledger != nil {
		err = errors.Join(err, n.ledger.Close())
	}
	return errors.Join(err, n.home.Release())
}
