package policy_test

import (
	"errors"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/policy"
)

var rules = &policy.BreakerRules{Failures: 5, Ratio: 0.3, Calls: 10, Window: time.Minute, Cooldown: 30 * time.Second}

// In a script S is a success, F a failure, N no verdict, and a dot ten seconds.
// Each call begins after the one before it has ended.
func TestWhenABreakerOpens(t *testing.T) {
	verdicts := map[rune]policy.Verdict{'S': policy.Success, 'F': policy.Failure, 'N': policy.Nothing}
	for script, want := range map[string]policy.State{
		"FFFF":                 policy.Closed,
		"FFFFF":                policy.Open,
		"FFNFFNF":              policy.Open,
		"F.......F.......FFF":  policy.Open,
		"FFFFSFFFF":            policy.Closed,
		"SSSFSSFSSF":           policy.Open,
		"SSSSFSSFSSF":          policy.Closed,
		"NNNFNNFSSF":           policy.Closed,
		"FFSSSSS.....SSF":      policy.Open,
		"FFS.......SSSSSSSSSF": policy.Closed,
		"FFFFF...":             policy.HalfOpen,
		"FFFFF...N":            policy.HalfOpen,
		"FFFFF...F":            policy.Open,
		"FFFFF...NSFFFF":       policy.Closed,
	} {
		var b policy.Breaker
		now := time.Now()
		for _, step := range script {
			if step == '.' {
				now = now.Add(10 * time.Second)
			} else if ticket, _, ok := b.Admit(now); ok {
				b.Record(ticket, verdicts[step], rules, now)
			} else {
				t.Errorf("%s: a call was refused", script)
			}
		}
		if got, _, _ := b.Peek(now); got != want {
			t.Errorf("%s: %s, want %s", script, got, want)
		}
	}
}

func TestACallFromBeforeTheBreakerOpenedIsNoProbe(t *testing.T) {
	var b policy.Breaker
	now := time.Now()
	old, _, _ := b.Admit(now)
	for range 5 {
		failTogether(&b, 1, now)
	}
	if changed := b.Record(old, policy.Success, rules, now); changed != "" || b.Reset() != policy.Closed {
		t.Errorf("it went %q", changed)
	}
}

func TestCallsAndTimeRefillABudget(t *testing.T) {
	var b policy.Budget
	rules, now := &policy.BudgetRules{Burst: 10, Ratio: 0.25, PerSecond: 2}, time.Now()
	want := func(retries, calls int, wait time.Duration) {
		t.Helper()
		for range calls {
			b.Earn(rules)
		}
		now = now.Add(wait)
		got := 0
		for got < 100 && b.Spend(rules, now) {
			got++
		}
		if got != retries {
			t.Errorf("%d retries after %d calls and %v, want %d", got, calls, wait, retries)
		}
	}
	want(10, 0, 0)
	want(2, 8, 0)
	want(6, 0, 3*time.Second)
	want(10, 1000, time.Hour)
}

func TestCallersTakeTurnsAndTheGreediestLosesItsPlace(t *testing.T) {
	p := policy.NewPool(policy.PoolLimits{Concurrency: 1, Queue: 3})
	p.TryAcquire()
	var waiters []*policy.Waiter
	for _, caller := range []string{"greedy", "greedy", "greedy", "modest"} {
		w, err := p.Enqueue(caller, 0, time.Now().Add(time.Hour))
		if err != nil {
			t.Fatal(err)
		}
		waiters = append(waiters, w)
	}
	if err := waiters[2].Wait(t.Context()); !errors.Is(err, policy.ErrQueueFull) {
		t.Error(err)
	}
	for _, next := range []int{0, 3, 1} {
		p.Release(0)
		if err := waiters[next].Wait(t.Context()); err != nil {
			t.Error(err)
		}
	}
}

func TestRepliesAreBoundedInBytes(t *testing.T) {
	var r policy.Replies
	now, half := time.Now(), make([]byte, policy.MaxReplyBytes/2)
	for _, key := range []byte{0, 1, 1, 2} {
		r.Put([32]byte{key}, half, now)
	}
	for key, want := range []bool{false, true, true} {
		if _, _, got := r.Get([32]byte{byte(key)}, now); got != want {
			t.Errorf("reply %d kept: %v", key, got)
		}
	}
}

// failTogether admits so many calls, and then fails them all.
func failTogether(b *policy.Breaker, calls int, now time.Time) {
	tickets := make([]policy.Ticket, calls)
	for i := range tickets {
		tickets[i], _, _ = b.Admit(now)
	}
	for _, ticket := range tickets {
		b.Record(ticket, policy.Failure, rules, now)
	}
}

func TestCallsThatFailTogetherAreOneIncident(t *testing.T) {
	var b policy.Breaker
	now := time.Now()
	for i, want := range []policy.State{policy.Closed, policy.Closed, policy.Open} {
		failTogether(&b, 1000, now)
		if got, _, _ := b.Peek(now); got != want {
			t.Errorf("after %d incidents it is %s, want %s", i+1, got, want)
		}
	}
}

func TestCallsThatOverlapButKeepTimingOutOpenTheBreaker(t *testing.T) {
	var b policy.Breaker
	now := time.Now()
	ticket, _, _ := b.Admit(now) // for calls that all began before the first ended
	for range 25 {
		now = now.Add(time.Second)
		b.Record(ticket, policy.Failure, rules, now)
	}
	if got, _, _ := b.Peek(now); got == policy.Closed {
		t.Error("it is closed after 25 s of failures")
	}
}

func TestCooldownDoublesWhileProbesFailAndThenStartsAfresh(t *testing.T) {
	var b policy.Breaker
	now := time.Now()
	for range 2 {
		for range 4 {
			failTogether(&b, 1, now)
		}
		for _, seconds := range []time.Duration{1, 2, 4, 8, 16, 30, 30} {
			failTogether(&b, 1, now)
			if _, wait, _ := b.Peek(now); wait != seconds*time.Second {
				t.Errorf("it opened for %v, want %d s", wait, seconds)
			}
			now = now.Add(seconds * time.Second)
		}
		probe, _, _ := b.Admit(now)
		b.Record(probe, policy.Success, rules, now)
	}
}

func TestALongProbeKeepsOthersOutForOneCooldown(t *testing.T) {
	var b policy.Breaker
	now := time.Now()
	for range 5 {
		failTogether(&b, 1, now)
	}
	for i, want := range []bool{false, true, false, true} {
		now = now.Add(time.Second / 2)
		if _, _, ok := b.Admit(now); ok != want {
			t.Errorf("call %d was admitted: %v", i, ok)
		}
	}
}
