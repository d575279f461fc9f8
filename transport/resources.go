package transport

import (
	"sync/atomic"

	"github.com/libp2p/go-libp2p/core/network"
	ma "github.com/multiformats/go-multiaddr"
)

// resourceManager is a libp2p resource manager that limits only what strangers can make
// us buffer.
type resourceManager struct{ network.NullResourceManager }

func (*resourceManager) OpenConnection(network.Direction, bool, ma.Multiaddr) (network.ConnManagementScope, error) {
	return new(connScope), nil
}

// connScope accounts for one connection's receive windows. libp2p asks it before a
// window grows, and before yamux gives a new stream its first window. A stranger's
// windows never grow, and a stream that would take them over maxStrangerWindows
// ends the connection.
type connScope struct {
	network.NullScope
	link atomic.Pointer[Link] // until there is one, the peer is a stranger
	used atomic.Int64
}

func (c *connScope) PeerScope() network.PeerScope { return c }

func (c *connScope) BeginSpan() (network.ResourceScopeSpan, error) { return &streamScope{conn: c}, nil }

func (c *connScope) ReserveMemory(size int, priority uint8) error {
	used := c.used.Add(int64(size))
	if l := c.link.Load(); l != nil && (!l.stranger.Load() || l.wanted.Load()) {
		return nil
	}
	if priority < network.ReservationPriorityAlways || used > maxStrangerWindows {
		c.used.Add(-int64(size))
		return network.ErrResourceLimitExceeded
	}
	return nil
}

// streamScope is one stream's share of a connScope.
type streamScope struct {
	network.NullScope
	conn *connScope
	used atomic.Int64
}

func (s *streamScope) ReserveMemory(size int, priority uint8) error {
	err := s.conn.ReserveMemory(size, priority)
	if err == nil {
		s.used.Add(int64(size))
	}
	return err
}

func (s *streamScope) Done() { s.conn.used.Add(-s.used.Swap(0)) }
