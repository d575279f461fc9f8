// Package links is a node's connections. It starts the transport, says HELLO, and
// gives each frame that arrives to the caller or to the receiver.
//
// It has one mutex, which orders Start and Drain. Start takes the locks of the peers,
// the transport and the outbox under it, and none of those calls Start or Drain.
package links

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/caller"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/peers"
	"github.com/wilco-p2p/wilco/node/internal/receiver"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// Links is a node's transport, which may not have started yet.
type Links struct {
	// These are set before Start. Ledger is nil if the node only calls.
	Runtime  *core.Runtime
	Peers    *peers.Directory
	Ledger   *dedup.Ledger
	Caller   *caller.Caller
	Receiver *receiver.Receiver

	startMu sync.Mutex
	host    atomic.Pointer[transport.Host]
}

var errNotStarted = protocol.Faultf(protocol.Closed, protocol.RanNo, "this node has not been started")

// Start starts the transport, with links to the peers in connect and the relays in
// via. It then calls started, before any Drain can begin.
func (l *Links) Start(cfg transport.Config, connect, via []string, started func(*transport.Host)) error {
	l.startMu.Lock()
	defer l.startMu.Unlock()
	if l.Started() || l.Runtime.Draining() {
		return errors.New("a node starts only once")
	}
	var badConnect, badVia error
	cfg.Connect, badConnect = l.addresses(connect)
	cfg.Via, badVia = l.addresses(via)
	if err := cmp.Or(badConnect, badVia); err != nil {
		return core.Mistake(err)
	}
	cfg.Handler, cfg.MaxBody, cfg.Logger = handler{l}, l.Runtime.Limits.Body, l.Runtime.Log
	if l.Ledger != nil {
		cfg.Grace = l.Ledger.Grace()
	}
	host, err := transport.Start(cfg)
	if err != nil {
		return err
	}
	l.host.Store(host)
	started(host)
	return nil
}

func (l *Links) addresses(names []string) (addrs []transport.Address, _ error) {
	for _, peer := range names {
		to, err := l.Peers.Resolve(peer)
		if err != nil {
			return nil, err
		}
		addrs = append(addrs, to.Address)
	}
	return addrs, nil
}

// Started reports whether Start has succeeded.
func (l *Links) Started() bool { return l.host.Load() != nil }

// Addrs are where the node can be dialled, without its peer ID.
func (l *Links) Addrs() []string {
	if host := l.host.Load(); host != nil {
		return host.Addrs()
	}
	return nil
}

// Open are the links that are open now.
func (l *Links) Open() []*transport.Link {
	if host := l.host.Load(); host != nil {
		return host.Links()
	}
	return nil
}

// Announce tells linked peers of a change in what they may call.
func (l *Links) Announce() {
	if host := l.host.Load(); host != nil {
		host.Announce()
	}
}

// Link returns the best link to a peer, dialling if there is none.
func (l *Links) Link(ctx context.Context, to transport.Address) (*transport.Link, error) {
	return l.linkBy(ctx, to, (*transport.Host).Link)
}

func (l *Links) linkBy(ctx context.Context, to transport.Address, find func(*transport.Host, context.Context, transport.Address) (*transport.Link, error)) (*transport.Link, error) {
	host := l.host.Load()
	if host == nil {
		return nil, errNotStarted
	}
	link, err := find(host, ctx, to)
	if err != nil && l.Runtime.Life.Err() != nil {
		return nil, protocol.Faultf(protocol.Closed, protocol.RanNo, "%s", core.ErrNodeClosed.Message)
	}
	return link, err
}
