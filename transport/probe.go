package transport

import (
	"context"
	"slices"
	"sync"
)

// Path is one way to a peer, and what came of trying it.
type Path struct {
	// Addr is as in Link.Addr.
	Addr string
	Kind PathKind
	// Err is nil if the peer answered there and proved who it is. It may match
	// protocol.WrongPeer, a *net.DNSError, or ErrRelayDown and its kin.
	Err error
}

// PathKind is what carries a path.
type PathKind int

// The kinds of path.
const (
	OverQUIC PathKind = iota
	OverTCP
	OverRelay
)

// Probe tries every way to a's peer that Link would, each to its end, for about 3 s.
func (h *Host) Probe(ctx context.Context, a Address) []Path {
	var d dial
	d.add(h.waysTo(a))
	return h.probeAll(ctx, slices.Concat(targetsOf(d.known)), a.Peer)
}

func (h *Host) probeAll(ctx context.Context, targets []target, id PeerID) []Path {
	paths := make([][]Path, len(targets))
	var probes sync.WaitGroup
	for i, t := range targets {
		probes.Go(func() { paths[i] = h.probe(ctx, t, id) })
	}
	probes.Wait()
	return slices.Concat(paths...)
}

func (h *Host) probe(ctx context.Context, t target, id PeerID) []Path {
	a := h.try(ctx, t, id)
	if len(a.resolved) > 0 {
		return h.probeAll(ctx, a.next(), id)
	}
	if a.conn != nil {
		_ = a.conn.Close()
	}
	path := Path{Addr: t.String(), Err: a.err}
	if t.at.relayed() {
		path.Kind = OverRelay
	} else if t.at.tcp {
		path.Kind = OverTCP
	}
	return []Path{path}
}

// TryListen reports why a host could not listen at these addresses now.
func TryListen(ctx context.Context, listen []string) error {
	s, err := bindAll(ctx, system{}, listen)
	s.close()
	return err
}
