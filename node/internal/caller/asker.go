package caller

import (
	"sync"
	"sync/atomic"

	"github.com/wilco-p2p/wilco/protocol"
)

// asker is one party that follows a request over a link.
type asker struct {
	id     protocol.ID
	number uint64
}

// askerNumbers gives out the numbers that tell a node's askers apart.
type askerNumbers struct {
	last atomic.Uint64

	mu   sync.Mutex
	free []uint64
}

func (a *askerNumbers) next() uint64 { return a.last.Add(1) }

// borrow reuses a number if it can. A peer replaces the follower that it has for a
// number, so an application that polls leaves it one follower, and not thousands.
func (a *askerNumbers) borrow() uint64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.free) == 0 {
		return a.next()
	}
	number := a.free[len(a.free)-1]
	a.free = a.free[:len(a.free)-1]
	return number
}

func (a *askerNumbers) giveBack(number uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.free = append(a.free, number)
}
