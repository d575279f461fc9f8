package caller

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/protocol"
)

// Option changes one call. Package node makes them, and documents each.
type Option func(*Options)

// Options are what the application has asked of a call.
type Options struct {
	Key, Step      string
	Keyed, Stepped bool
	KeepRunning    bool
	KeepAfter      []error
	SendTimeout    time.Duration
	OpenEnded      time.Duration
	Meta           protocol.Meta
	OwnMeta        bool          // Meta is the call's, and not a route's
	ExtraMeta      protocol.Meta // is merged over Meta, whoever set that
	Info           *Info
	Progress       func(core.Event)
	Degraded       *core.Degraded
	Breaker        *policy.BreakerRules // nil if off
	Plan           *Plan
}

// Plan is the policies that options gave a call. Most calls have none.
type Plan struct {
	Timeout   time.Duration
	Share     float64
	Pool      string
	Check     func([]byte) error
	Hedge     time.Duration
	Fallbacks []Fallback
	Reserve   time.Duration
	// Mistake fails the call.
	Mistake error
}

// Info is how a call went. It converts to node.Info.
type Info struct {
	ID                   protocol.ID
	Peer, TraceID        string
	Attempts             int
	Replayed             bool
	Took, Queued, Worked time.Duration
	Meta                 map[string]string
	Degraded             core.Degraded
}

// EditPlan returns o's plan, which it makes if there is none.
func (o *Options) EditPlan() *Plan {
	if o.Plan == nil {
		o.Plan = new(Plan)
	}
	return o.Plan
}

// Apply applies opts in order.
func (o *Options) Apply(opts []Option) {
	for _, opt := range opts {
		opt(o)
	}
}

func (o *Options) mergeExtraMeta() {
	if len(o.ExtraMeta) > 0 {
		merged := protocol.Meta{}
		maps.Copy(merged, o.Meta)
		maps.Copy(merged, o.ExtraMeta)
		o.Meta = merged
	}
}

// keepsRunning reports whether the remote work is to outlast a context that ended with cause.
func (o *Options) keepsRunning(cause error) bool {
	return o.KeepRunning && !errors.Is(cause, errCancelAsked) && (len(o.KeepAfter) == 0 || slices.Contains(o.KeepAfter, cause))
}

// needsWholeReply reports whether all of a reply must come before any is handed
// over. Like the two methods below, it accepts a nil plan.
func (p *Plan) needsWholeReply() bool { return p != nil && (p.Check != nil || p.Hedge > 0) }

func (p *Plan) hasFallbacks() bool { return p != nil && len(p.Fallbacks) > 0 }

func (p *Plan) validate(pools *core.Pools) error {
	switch {
	case p == nil:
		return nil
	case p.Pool != "" && pools.Named(p.Pool) == nil:
		return fmt.Errorf("there is no pool %q in Config.Pools", p.Pool)
	}
	return p.Mistake
}
