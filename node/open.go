package node

import (
	"errors"
	"sync"

	"github.com/wilco-p2p/wilco/node/internal/caller"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/home"
	"github.com/wilco-p2p/wilco/node/internal/links"
	"github.com/wilco-p2p/wilco/node/internal/outbox"
	"github.com/wilco-p2p/wilco/node/internal/peers"
	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/node/internal/receiver"
)

// New loads or creates the node's identity and opens its ledger. It opens no
// socket, so no request can outrun Handle. Shutdown or Close must follow, even
// if Start does not.
func New(cfg Config) (*Node, error) {
	if err := cfg.prepare(); err != nil {
		return nil, err
	}
	n := &Node{cfg: cfg, home: &home.Dir{Path: cfg.Dir, FS: cfg.Env.FS}, ledger: cfg.Ledger}
	for _, open := range []func() error{n.openHome, n.openPeers, n.openPools, n.openReceiver, n.openCaller} {
		if err := open(); err != nil {
			if n.ledger != cfg.Ledger {
				err = errors.Join(err, n.ledger.Close())
			}
			return nil, errors.Join(err, n.home.Release())
		}
	}
	n.links.Runtime, n.links.Peers, n.links.Ledger, n.links.Caller, n.links.Receiver = n.rt, n.peers, n.ledger, n.caller, n.receiver
	n.closeOnce, n.serveJoin = sync.OnceValue(n.close), sync.OnceFunc(n.handleJoin)
	if n.peers.ExpectsJoin(0) {
		n.serveJoin()
	}
	if n.ledger != nil {
		n.ledger.OnRenewal(n.links.Announce) // which closes the links whose HELLO named the old ID
	}
	return n, nil
}

func (n *Node) openHome() (err error) {
	cfg, l := &n.cfg, n.cfg.Limits
	n.identity, err = n.home.Identity(cfg.Identity, cfg.KeyFile)
	if err != nil {
		return err
	}
	limits := core.Limits{Body: l.Body, Hops: l.Hops, PeerBytes: l.PeerBytes, NodeBytes: l.NodeBytes, Timeout: l.Timeout}
	n.rt = core.NewRuntime(n.identity.String(), limits, cfg.Logger, cfg.Env.Wall)
	if cfg.CallOnly {
		return nil
	}
	return n.home.Hold() // The saved peers hold still from now on.
}

func (n *Node) openPeers() (err error) {
	groups := map[string][]string{}
	for name, g := range n.cfg.Groups {
		groups[name] = g.Members
	}
	n.peers, err = peers.Open(peers.Config{
		Names: n.cfg.Peers, Groups: groups, Allow: n.cfg.Allow, Grants: n.cfg.Grants,
		Self: n.identity.ID(), Home: n.home, Runtime: n.rt, Ops: n.ownOps,
		OnChange: func() { n.receiver.StopRevoked(); n.links.Announce() },
	})
	return err
}

func (n *Node) openPools() error {
	n.pools = core.NewPools()
	for name, p := range n.cfg.Pools {
		callers, err := n.peers.Expand(p.Callers)
		if err != nil {
			return err
		}
		limits := policy.PoolLimits{Concurrency: p.Concurrency, Queue: p.Queue, QueueTimeout: p.QueueTimeout}
		n.pools.Add(core.NewPool(name, limits, p.Timeout), callers, p.Ops)
	}
	return nil
}

func (n *Node) openReceiver() (err error) {
	if n.ledger == nil && !n.cfg.CallOnly {
		n.ledger, err = n.home.OpenLedger(n.rt, n.cfg.Limits.KeyRetention)
	}
	n.receiver = receiver.New(n.rt, n.pools, links.Authorizer{Directory: n.peers}, n.ledger)
	return err
}

func (n *Node) openCaller() (err error) {
	cfg := caller.Config{
		Runtime: n.rt, Peers: n.peers, Pools: n.pools, Link: n.links.Link, Listens: func() bool { return len(n.links.Addrs()) > 0 },
		Groups:  map[string]caller.Group{},
		Breaker: n.cfg.Breaker.rules(), Budget: n.cfg.RetryBudget.rules(), DefaultBreaker: n.cfg.Breaker == Breaker{},
	}
	for name, g := range n.cfg.Groups {
		cfg.Groups[name] = caller.Group(g)
	}
	for _, r := range n.cfg.Routes {
		cfg.Routes = append(cfg.Routes, caller.Route(r))
	}
	n.caller, err = caller.New(cfg)
	if err != nil {
		return err
	}
	n.outbox, err = outbox.NewDispatcher(outbox.Config{
		Runtime: n.rt, Caller: n.caller, Home: n.home, CallOnly: n.cfg.CallOnly, MaxSends: n.cfg.Limits.Sends, MaxBytes: n.cfg.Limits.OutboxBytes,
	})
	return err
}
