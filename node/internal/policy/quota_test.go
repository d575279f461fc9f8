package policy_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/wilco-p2p/wilco/node/internal/policy"
)

// Under this limit, replies of 100 KiB have a share of 384 KiB.
const (
	limit = 1 << 20
	reply = 100 << 10
)

func withQuota(t *testing.T, nodeLimit int, test func(*testing.T, *policy.Quota)) {
	synctest.Test(t, func(t *testing.T) {
		q := policy.NewQuota(limit, nodeLimit)
		defer q.Close()
		test(t, q)
	})
}

// fill takes room for replies until the next would have to wait.
func fill(q *policy.Quota, owner string, hops int) (holds []*policy.Hold) {
	for len(holds) < 100 {
		h := new(q.Hold(owner, policy.Reply, hops))
		if !h.TryGrow(reply) {
			break
		}
		holds = append(holds, h)
	}
	return holds
}

// grow waits for room in the background.
func grow(ctx context.Context, h *policy.Hold, more int) <-chan error {
	done := make(chan error, 1)
	go func() { done <- h.Grow(ctx, more) }()
	synctest.Wait()
	return done
}

func ended(wait <-chan error) bool {
	synctest.Wait()
	return len(wait) > 0
}

func TestRepliesFillTheirShareAndOneOverdrawsAtEachDepth(t *testing.T) {
	withQuota(t, 8*limit, func(t *testing.T, q *policy.Quota) {
		var all []*policy.Hold
		for _, c := range []struct {
			owner      string
			hops, want int
		}{{"a", 16, 3 + 1}, {"a", 14, 1}, {"a", 15, 0}, {"b", 16, 3 + 1}} {
			holds := fill(q, c.owner, c.hops)
			if len(holds) != c.want {
				t.Errorf("%s got room for %d replies with %d hops left, want %d", c.owner, len(holds), c.hops, c.want)
			}
			all = append(all, holds...)
		}
		for _, h := range all {
			h.Release()
		}
		if u := q.Usage(); u != (policy.Usage{}) {
			t.Errorf("the quota still holds %+v", u)
		}
	})
}

func TestOnlyUrgentMessagesPassTheLimit(t *testing.T) {
	withQuota(t, 8*limit, func(t *testing.T, q *policy.Quota) {
		h := q.Hold("a", policy.Request, 0)
		for i, c := range []struct {
			size         int
			urgent, want bool
		}{{limit, false, true}, {1, false, false}, {limit / 2, true, true}, {1, true, false}} {
			if got := h.Admit(c.size, c.urgent); got != c.want {
				t.Errorf("message %d was admitted: %v", i, got)
			}
		}
	})
}

func TestAWaiterThatLeavesMakesWayForTheNext(t *testing.T) {
	withQuota(t, 8*limit, func(t *testing.T, q *policy.Quota) {
		fill(q, "a", 16)[0].Shrink(0)
		ctx, cancel := context.WithCancel(t.Context())
		long := grow(ctx, new(q.Hold("a", policy.Reply, 16)), reply)
		short := grow(t.Context(), new(q.Hold("a", policy.Reply, 16)), reply/2)
		if ended(short) {
			t.Error("a waiter passed the one ahead of it")
		}
		cancel()
		if err := <-long; !errors.Is(err, context.Canceled) || !ended(short) {
			t.Errorf("the first wait ended with %v, and the second still waits", err)
		}
	})
}

func TestAWaiterTakesOverAnOverdraftThatEndsAsItsHoldGrows(t *testing.T) {
	withQuota(t, 8*limit, func(t *testing.T, q *policy.Quota) {
		holds := fill(q, "a", 16)
		wait := grow(t.Context(), new(q.Hold("a", policy.Reply, 16)), 2*reply)
		holds[0].Release()
		if ended(wait) {
			t.Fatal("two holds overdraw at once")
		}
		holds[3].Add(1) // It is found to be within the limit again.
		if !ended(wait) {
			t.Error("nothing is overdrawn, and a hold still waits")
		}
	})
}
