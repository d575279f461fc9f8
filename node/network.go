package node

import (
	"context"
	"fmt"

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
		Book:         n.cfg.path(bookFile),
		ReadOnlyBook: n.cfg.CallOnly,
		Network:      n.cfg.Env.Network,
		Handler:      greeter{n},
		MaxBody:      n.cfg.Limits.Body,
		Logger:       n.log,
	}
	if n.ledger != nil {
		cfg.Grace = n.ledger.Grace()
		if len(cfg.Listen) == 0 && (n.ops.serves() || cfg.Relay) {
			cfg.Listen = []string{fmt.Sprintf(":%d", protocol.DefaultPort)}
		}
	}
	if cfg.Connect, err = n.peers.addresses(n.cfg.Connect); err != nil {
		return cfg, badPeer{fmt.Errorf("the peer to connect to: %w", err)}
	}
	if cfg.Via, err = n.peers.addresses(n.cfg.Via); err != nil {
		return cfg, badPeer{fmt.Errorf("the relay: %w", err)}
	}
	return cfg, nil
}

// badPeer is a mistake in Config that matches ErrBadRequest, as the transport's do.
type badPeer struct{ error }

func (badPeer) Is(target error) bool { return target == ErrBadRequest }

func (p *peers) addresses(peers []string) ([]transport.Address, error) {
	var addrs []transport.Address
	for _, peer := range peers {
		to, err := p.resolve(peer)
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
	to, err := n.peers.resolve(peer)
	if err != nil {
		return nil, &Error{Code: ErrBadRequest, Ran: RanNo, Message: err.Error(), Peer: peer}
	}
	host := n.host.Load()
	if host == nil {
		return nil, &Error{Code: ErrClosed, Ran: RanNo, Message: "this node has not been started", Peer: peer}
	}
	return host.Probe(ctx, to.Address), nil
}
