package policy

import (
	"sync"
	"sync/atomic"
	"time"
)

// BudgetRules size a Budget. Over any time t, n calls are granted at most
// Burst + Ratio×n + PerSecond×t retries.
type BudgetRules struct {
	Burst            int
	Ratio, PerSecond float64
}

// Budget is a token bucket of retries, which calls and time refill. Its zero value is full.
type Budget struct {
	owing atomic.Bool // false while the bucket is full, so that Earn takes no lock

	mu    sync.Mutex
	spent float64
	asOf  time.Time
}

// Earn credits one first attempt.
func (b *Budget) Earn(rules *BudgetRules) { b.credit(rules.Ratio) }

// Refund returns to the bucket a retry that was granted but never made.
func (b *Budget) Refund() { b.credit(1) }

func (b *Budget) credit(retries float64) {
	if !b.owing.Load() {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.spent = max(b.spent-retries, 0)
	b.owing.Store(b.spent > 0)
}

// Spend takes one retry, if there is one.
func (b *Budget) Spend(rules *BudgetRules, now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if now.After(b.asOf) {
		b.spent, b.asOf = max(b.spent-rules.PerSecond*now.Sub(b.asOf).Seconds(), 0), now
	}
	if b.spent+1 > float64(rules.Burst) {
		return false
	}
	b.spent++
	b.owing.Store(true)
	return true
}
