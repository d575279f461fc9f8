package caller

import (
	"errors"

	"github.com/wilco-p2p/wilco/node/internal/core"
)

// Route gives options to every call of Op on Peer. It converts from node.Route.
type Route struct {
	Peer, Op string
	Options  []Option
}

// takes reports whether a call of op on peer takes the route.
func (cr *Caller) takes(r *Route, peer, op string) bool {
	switch {
	case r.Op != op && (r.Op != "" || core.Reserved(op)):
		return false
	case r.Peer == "" || r.Peer == peer:
		return true
	}
	if called, routed := cr.groupNamed(peer), cr.groupNamed(r.Peer); called != nil || routed != nil {
		return called == routed
	}
	return cr.samePeer(peer, r.Peer)
}

// rank is higher for the more particular route.
func (r *Route) rank() int { return 2*min(len(r.Peer), 1) + min(len(r.Op), 1) }

// applyOptions applies the options of the call's routes, and then its own.
func (c *Call) applyOptions(own []Option) {
	if !c.routed {
		c.Apply(own)
		return
	}
	cr := c.caller
	for i := range cr.routes {
		if r := &cr.routes[i]; cr.takes(r, c.Peer, c.Request.Op) {
			c.Apply(r.Options)
		}
	}
	c.OwnMeta = false
	// A route's fallbacks apply only to a call that accepts a degraded reply, and has none of its own.
	var routed []Fallback
	if c.Plan != nil {
		routed, c.Plan.Fallbacks = c.Plan.Fallbacks, nil
	}
	c.Apply(own)
	switch p := c.Plan; {
	case p == nil:
	case p.Fallbacks == nil && c.Degraded != nil:
		p.Fallbacks = routed
	case len(p.Fallbacks) > 0 && c.Degraded == nil:
		p.Mistake = errors.New("a call with Fallbacks needs AcceptDegraded, which tells when one was used")
		p.Fallbacks = nil
	}
}
