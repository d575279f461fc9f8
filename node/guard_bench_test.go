package node

import (
	"testing"
	"time"
)

// guardedCall returns all that the default policies do in a call that succeeds.
func guardedCall(tb testing.TB) func() {
	n, err := New(Config{})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { n.Close() })
	c := n.routedCall(n.ID(), "op", nil, nil)
	if c.to, err = n.resolve(n.ID()); err != nil {
		tb.Fatal(err)
	}
	return func() {
		c.allot(c.start.Add(time.Minute))
		if f := c.admit(c.start); f != nil {
			tb.Fatal(f)
		}
		if _, err := c.validate(nil); err != nil {
			tb.Fatal(err)
		}
		c.leave()
	}
}

func TestTheDefaultPoliciesAllocateNothing(t *testing.T) {
	if allocs := testing.AllocsPerRun(1000, guardedCall(t)); allocs != 0 {
		t.Errorf("%v allocations a call", allocs)
	}
}

func BenchmarkGuard(b *testing.B) {
	for call := guardedCall(b); b.Loop(); {
		call()
	}
}
