package node

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// Group is one name for several peers that serve the same operations. A call
// goes to the healthy member at which this node has the fewest calls.
//
// Members that advertise one ledger are one receiver, and a call moves freely
// among them. It moves to another member only if it is proven not to have run,
// or is idempotent. A key always goes to the same member's ledger.
type Group struct {
	// Members are at most 64 peers. Changing them moves some keys.
	Members []string
	// SharedLedger promises that all members use one ledger. Without it, a key
	// waits for its own member if this process has never yet reached that one.
	SharedLedger bool
}

// MaxMembers is the size of the largest group.
const MaxMembers = 64

// group keeps links to its members while it is in use, so that no call waits
// for the dial to a dead one.
type group struct {
	node    *Node
	shared  bool
	members []*member

	mu      sync.Mutex // guards the members' state too
	turn    uint64     // counts the choices made
	changed signal     // a dial has ended, or a member has come back
	back    signal     // a member has come back
}

type member struct {
	*target
	name string // as Group.Members has it
	bit  uint64 // in a call's set of members

	link   *transport.Link // the last, which may have closed
	ledger ID              // as last advertised
	fault  *protocol.Fault // of the last dial
	calls  int
	turn   uint64 // at which it was last chosen

	dialling, returned   bool
	dialBegan, dialEnded time.Time
}

func (m *member) linked() bool { return m.link != nil && m.link.Err() == nil }

func (n *Node) initGroups() error {
	n.groups = make(map[string]*group)
	for name, cfg := range n.cfg.Groups {
		g, err := n.newGroup(name, cfg)
		if err != nil {
			return fmt.Errorf("group %q: %w", name, err)
		}
		n.groups[name] = g
	}
	return nil
}

func (n *Node) newGroup(name string, cfg Group) (*group, error) {
	if _, err := n.resolve(name); err == nil {
		return nil, errors.New("a peer has that name")
	}
	if len(cfg.Members) == 0 || len(cfg.Members) > MaxMembers {
		return nil, fmt.Errorf("it has %d members, and needs from 1 to %d", len(cfg.Members), MaxMembers)
	}
	g := &group{node: n, shared: cfg.SharedLedger}
	for i, peer := range cfg.Members {
		to, err := n.resolve(peer)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(g.members, func(m *member) bool { return m.id == to.id }) {
			return nil, fmt.Errorf("%s is a member twice; each needs an identity of its own", peer)
		}
		g.members = append(g.members, &member{target: to, name: peer, bit: 1 << i})
	}
	return g, nil
}

// home is the member to which a key belongs: the same in every process and in
// any order of the members, and changed for few keys when one joins or leaves.
func (g *group) home(id ID) *member {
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
	var seen ID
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
	n := g.node
	m.dialBegan, m.returned = now, false
	m.dialling = n.rt.Go(func() {
		link, err := n.servingLink(n.rt.Life, m.target)
		g.mu.Lock()
		defer g.mu.Unlock()
		m.dialling, m.dialEnded, m.link, m.fault = false, time.Now(), link, nil
		if err != nil {
			m.fault = core.FaultOf(n.rt.Life, err)
		} else {
			m.ledger = link.Hello().Ledger
		}
		g.changed.fire()
	})
}

func (g *group) welcomeBack(peer string) {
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

// signal wakes all who wait for the next time that something happens. Its owner locks it.
type signal struct{ fired chan struct{} }

func (s *signal) next() <-chan struct{} {
	if s.fired == nil {
		s.fired = make(chan struct{})
	}
	return s.fired
}

func (s *signal) fire() {
	if s.fired != nil {
		close(s.fired)
		s.fired = nil
	}
}
