package transport

import (
	"context"
	"slices"
	"sync"
	"time"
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

// The kinds of path, the best first.
const (
	OverQUIC PathKind = iota
	OverTCP
	OverRelay
)

// Probe tries every way to a's peer that Link would, each to its end. A silent
// one takes up to 10 s, or longer if the path has proved slow.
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
	limited, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		// A slow answer raises the limit meanwhile.
		for left := time.Duration(1); left > 0 && sleep(limited, left); {
			left = h.firstAnswerLimit(id) - time.Since(t.begun)
		}
		cancel(noAnswer(time.Since(t.begun)))
	}()
	o := h.try(limited, t, id)
	if len(o.resolved) > 0 {
		return h.probeAll(ctx, t.resolvedTo(o.resolved), id)
	}
	if o.conn != nil {
		_ = o.conn.Close()
	} else if limited.Err() != nil {
		o.err = explain(context.Cause(limited), time.Since(t.begun))
	}
	return []Path{{Addr: t.String(), Kind: t.at.kind(), Err: o.err}}
}

// TryListen reports why a host could not listen at these addresses now.
func TryListen(ctx context.Context, listen []string) error {
	s, err := bindAll(ctx, system{}, listen)
	s.close()
	return err
}
