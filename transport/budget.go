package transport

import (
	"sync/atomic"

	"github.com/libp2p/go-libp2p/core/network"
	ma "github.com/multiformats/go-multiaddr"
)

// budgets is a libp2p resource manager that limits only what strangers can make
// us buffer.
type budgets struct{ network.NullResourceManager }

func (*budgets) OpenConnection(network.Direction, bool, ma.Multiaddr) (network.ConnManagementScope, error) {
	return new(budget), nil
}

// budget is asked before one connection's receive windows grow, and before yamux
// gives a new stream its first. A stranger's windows never grow, and a stream
// beyond maxStrangerWindows ends its connection.
type budget struct {
	network.NullScope
	link atomic.Pointer[Link] // until there is one, the peer is a stranger
	used atomic.Int64
}

func (b *budget) PeerScope() network.PeerScope { return b }

func (b *budget) BeginSpan() (network.ResourceScopeSpan, error) { return &span{budget: b}, nil }

func (b *budget) ReserveMemory(size int, priority uint8) error {
	used := b.used.Add(int64(size))
	if l := b.link.Load(); l != nil && (!l.stranger.Load() || l.wanted.Load()) {
		return nil
	}
	if priority < network.ReservationPriorityAlways || used > maxStrangerWindows {
		b.used.Add(-int64(size))
		return network.ErrResourceLimitExceeded
	}
	return nil
}

// span is one stream's share of a budget.
type span struct {
	network.NullScope
	budget *budget
	used   atomic.Int64
}

func (s *span) ReserveMemory(size int, priority uint8) error {
	err := s.budget.ReserveMemory(size, priority)
	if err == nil {
		s.used.Add(int64(size))
	}
	return err
}

func (s *span) Done() { s.budget.used.Add(-s.used.Swap(0)) }
