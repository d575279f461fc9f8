package caller

import (
	"cmp"
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/protocol"
)

// BreakerStatus is the breaker of a peer or, if Op is set, of one of its operations.
// It converts to node.BreakerStatus.
type BreakerStatus struct {
	Peer, Op, State string
	Wait            time.Duration
}

// MemberStatus is one member of a group. It converts to node.MemberStatus.
type MemberStatus struct {
	Peer             string
	Linked, Draining bool
	Ledger           protocol.ID
	Calls            int
}

// Breakers lists those of the peers that were lately called, by peer and operation.
func (cr *Caller) Breakers() (all []BreakerStatus) {
	now := time.Now()
	for _, r := range cr.targets.remotes.Values() {
		add := func(op string, b *policy.Breaker) {
			state, wait, _ := b.Peek(now)
			all = append(all, BreakerStatus{r.id, op, string(state), wait})
		}
		ops := r.opBreakers()
		if len(ops) > 0 {
			add("", &r.reach)
		}
		for op, b := range ops {
			add(op, b)
		}
	}
	slices.SortFunc(all, func(a, b BreakerStatus) int { return cmp.Or(cmp.Compare(a.Peer, b.Peer), cmp.Compare(a.Op, b.Op)) })
	return all
}

// Members lists those of a configured group.
func (cr *Caller) Members(group string) (members []MemberStatus) {
	g := cr.groups[group]
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, m := range g.members {
		members = append(members, MemberStatus{m.id, m.linked(), m.linked() && m.link.Draining(), m.ledger, m.calls})
	}
	return members
}

// UnderWay lists the application's calls that have not ended.
func (cr *Caller) UnderWay() (list []core.RequestStatus) {
	cr.calls.each(func(c *Call) {
		list = append(list, core.RequestStatus{
			ID: c.Request.ID, Direction: core.Outbound, Peer: c.entry.peer, Op: c.Request.Op, State: c.box.state(), Since: c.WallStart,
		})
	})
	return list
}
