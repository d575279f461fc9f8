package node

import (
	"cmp"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/caller"
	"github.com/wilco-p2p/wilco/node/internal/policy"
)

// Breaker says when calls to a failing callee are refused at once, as
// ErrCircuitOpen. Each peer has a breaker that counts failures to reach it, and
// each of its operations one that counts errors, timeouts and invalid replies.
// Cancels, bad requests, refusals (ErrBusy included), Deliberate failures, failures
// that began further down the chain, and calls that time out in their own link's
// backlog count against neither. Calls that were under way together and failed
// together are one incident.
//
// Forwarded HTTP requests skip the operation's breaker unless Config.Breaker or
// WithBreaker sets one, because there one operation stands for a whole service.
type Breaker struct {
	// Failures is how many incidents in a row open it: 5.
	Failures int
	// So does a Ratio (0.3) of failures among at least Calls (10) within Window
	// (60 s), if they make at least Ratio×Calls incidents.
	Ratio  float64
	Calls  int
	Window time.Duration
	// Cooldown is the longest that it stays open before it admits a probe: 30 s.
	// It opens for 1 s at first, and for twice as long after each probe that fails.
	Cooldown time.Duration
	Off      bool
}

// rules are nil for a breaker that is off.
func (b Breaker) rules() *policy.BreakerRules {
	if b.Off {
		return nil
	}
	return &policy.BreakerRules{
		Failures: cmp.Or(b.Failures, 5), Ratio: cmp.Or(b.Ratio, 0.3), Calls: cmp.Or(b.Calls, 10),
		Window: cmp.Or(b.Window, time.Minute), Cooldown: cmp.Or(b.Cooldown, 30*time.Second),
	}
}

// WithBreaker replaces Config.Breaker for the call's operation. If b is Off the
// call passes both breakers, and counts in neither.
func WithBreaker(b Breaker) CallOption {
	if err := checkBreaker(b); err != nil {
		return func(o *caller.Options) { o.EditPlan().Mistake = err }
	}
	rules := b.rules()
	return func(o *caller.Options) { o.Breaker = rules }
}

// RetryBudget caps what this node adds to the load of a peer that is busy or
// slow to answer. In t seconds, n calls to one peer are granted at most
// Burst + Ratio×n + PerSecond×t retries and hedges. A first attempt, a queued
// send and whatever follows a lost link are free.
type RetryBudget struct {
	Burst     int     // 50
	Ratio     float64 // 0.2
	PerSecond float64 // 2
	Off       bool
}

// rules are nil for a budget that is off.
func (b RetryBudget) rules() *policy.BudgetRules {
	if b.Off {
		return nil
	}
	return &policy.BudgetRules{Burst: cmp.Or(b.Burst, 50), Ratio: cmp.Or(b.Ratio, 0.2), PerSecond: cmp.Or(b.PerSecond, 2)}
}
