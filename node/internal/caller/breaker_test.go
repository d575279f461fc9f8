package caller

import (
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/protocol"
)

// policedCall returns all that the default policies do in a call that succeeds.
func policedCall(tb testing.TB) func() {
	rules := &policy.BreakerRules{Failures: 5, Ratio: 0.3, Calls: 10, Window: time.Minute, Cooldown: time.Minute}
	cr, err := New(Config{
		Runtime: &core.Runtime{Wall: func(t time.Time) time.Time { return t }},
		Breaker: rules, Budget: &policy.BudgetRules{Burst: 50, Ratio: 0.2, PerSecond: 2},
	})
	if err != nil {
		tb.Fatal(err)
	}
	c := cr.NewCall(&Description{To: &Target{remote: new(remote)}, Request: protocol.Request{Op: "op"}})
	return func() {
		c.allot(c.Start.Add(time.Minute))
		if f := c.admit(c.Start); f != nil {
			tb.Fatal(f)
		}
		if _, err := c.validate(nil); err != nil {
			tb.Fatal(err)
		}
		c.release()
	}
}

func TestTheDefaultPoliciesAllocateNothing(t *testing.T) {
	if allocs := testing.AllocsPerRun(1000, policedCall(t)); allocs != 0 {
		t.Errorf("%v allocations a call", allocs)
	}
}

func BenchmarkPolicies(b *testing.B) {
	for call := policedCall(b); b.Loop(); {
		call()
	}
}
