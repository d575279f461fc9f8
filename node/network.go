package node

import (
	"context"
	"fmt"
	"slices"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/home"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

func (n *Node) transportConfig() (cfg transport.Config, err error) {
	cfg = transport.Config{
		Identity:     n.identity,
		Listen:       n.cfg.Listen,
		Announce:     n.cfg.Announce,
		StayRelayed:  n.cfg.StayRelayed,
		Relay:        n.cfg.Relay,
		LAN:          n.cfg.LAN,
		DeadAfter:    n.cfg.DeadAfter,
		DialTimeout:  n.cfg.DialTimeout,
		Book:         n.home.File(home.BookFile),
		ReadOnlyBook: n.cfg.CallOnly,
		Network:      n.cfg.Env.Network,
		Handler:      greeter{n},
		MaxBody:      n.cfg.Limits.Body,
		Logger:       n.rt.Log,
	}
	if n.ledger != nil {
		cfg.Grace = n.ledger.Grace()
		if len(cfg.Listen) == 0 && (slices.ContainsFunc(n.opNames(), func(op string) bool { return !core.Reserved(op) }) || cfg.Relay) {
			cfg.Listen = []string{fmt.Sprintf(":%d", protocol.DefaultPort)}
		}
	}
	cfg.Connect, err = n.addresses(n.cfg.Connect)
	if err != nil {
		return cfg, badPeer{fmt.Errorf("the peer to connect to: %w", err)}
	}
	cfg.Via, err = n.addresses(n.cfg.Via)
	if err != nil {
		return cfg, badPeer{fmt.Errorf("the relay: %w", err)}
	}
	return cfg, nil
}

// badPeer is a mistake in Config that matches ErrBadRequest, as the transport's do.
type badPeer struct{ error }

func (badPeer) Is(target error) bool { return target == ErrBadRequest }

func (n *Node) addresses(names []string) ([]transport.Address, error) {
	var addrs []transport.Address
	for _, peer := range names {
		to, err := n.peers.Resolve(peer)
		if err != nil {
			return nil, err
		}
		addrs = append(addrs, to.Address)
	}
	return addrs, nil
}

// Probe tries each of the ways to peer, and says what came of it. A way that is
// silent takes up to 10 s.
func (n *Node) Probe(ctx context.Context, peer string) ([]transport.Path, error) {
	to, err := n.peers.Resolve(peer)
	if err != nil {
		return nil, &Error{Code: ErrBadRequest, Ran: RanNo, Message: err.Error(), Peer: peer}
	}
	host := n.host.Load()
	if host == nil {
		return nil, &Error{Code: ErrClosed, Ran: RanNo, Message: "this node has not been started", Peer: peer}
	}
	return host.Probe(ctx, to.Address), nil
}
