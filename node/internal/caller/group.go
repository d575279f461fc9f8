package caller

import (
	"crypto/sha256"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/peers"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// Group is one name for several peers. It converts from node.Group.
type Group struct {
	Members      []string
	SharedLedger bool
}

// group keeps links to its members while it is in use, so that no call waits
// for the dial to a dead one.
type group struct {
	caller  *Caller
	shared  bool
	members []*member

	mu      sync.Mutex // guards the members' state too
	turn    uint64     // counts the choices made
	changed signal     // a dial has ended, or a member has come back
	back    signal     // a member has come back
}

type member struct {
	*Target
	name string // as Group.Members has it
	bit  uint64 // in a call's set of members

	link   *transport.Link // the last, which may have closed
	ledger protocol.ID     // as last advertised
	fault  *protocol.Fault // of the last dial
	calls  int
	turn   uint64 // at which it was last chosen

	dialling, returned   bool
	dialBegan, dialEnded time.Time
}

func (m *member) linked() bool { return m.link != nil && m.link.Err() == nil }

// IsGroup reports whether name is that of a group.
func (cr *Caller) IsGroup(name string) bool { return cr.groupNamed(name) != nil }

// groupNamed finds a group by its name as someone typed it, unless that is a peer's.
// It allocates nothing for an address or a peer ID, as peers.Lookup alone would.
func (cr *Caller) groupNamed(typed string) *group {
	if g := cr.groups[typed]; g != nil {
		return g
	}
	for name := range cr.groups {
		if !strings.EqualFold(name, strings.TrimSpace(typed)) {
			continue
		}
		found, ok := peers.Lookup(cr.groups, typed)
		if _, err := cr.Resolve(typed); ok && err != nil {
			return cr.groups[found]
		}
	}
	return nil
}

func (cr *Caller) newGroup(cfg Group) (*group, error) {
	g := &group{caller: cr, shared: cfg.SharedLedger}
	for i, peer := range cfg.Members {
		to, err := cr.Resolve(peer)
		if err != nil {
			return nil, err
		}
		g.members = append(g.members, &member{Target: to, name: peer, bit: 1 << i})
	}
	return g, nil
}

// home is the member to which a key belongs, by rendezvous hashing. It is the same
// in every process and for any order of the members, and changes for few keys when
// one joins or leaves.
func (g *group) home(id protocol.ID) *member {
	var best *member
	var most [sha256.Size]byte
	for _, m := range g.members {
		if weight := sha256.Sum256(append(id[:], m.id...)); slices.Compare(weight[:], most[:]) >= 0 {
			best, most = m, weight
		}
	}
	return best
}

// sharing reports whether the promise of one ledger was made and, as far as
// this node has seen, kept. It needs g.mu.
func (g *group) sharing() bool {
	var seen protocol.ID
	for _, m := range g.members {
		switch {
		case seen.IsZero():
			seen = m.ledger
		case !m.ledger.IsZero() && m.ledger != seen:
			return false
		}
	}
	return g.shared
}

// dial links to m in the background. It needs g.mu.
func (g *group) dial(m *member, now time.Time) {
	cr := g.caller
	m.dialBegan, m.returned = now, false
	m.dialling = cr.rt.Go(func() {
		link, err := cr.servingLink(cr.rt.Life, m.Target)
		g.mu.Lock()
		defer g.mu.Unlock()
		m.dialling, m.dialEnded, m.link, m.fault = false, time.Now(), link, nil
		if err != nil {
			m.fault = core.FaultOf(cr.rt.Life, err)
		} else {
			m.ledger = link.Hello().Ledger
		}
		g.changed.fire()
	})
}

func (g *group) reconnected(peer string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, m := range g.members {
		if m.id == peer {
			m.returned = true
			g.changed.fire()
			g.back.fire()
		}
	}
}

// nextLink is closed when any member next connects.
func (g *group) nextLink() <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.back.next()
}
