package node_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

// replicas is a caller, a, and the group "g" of r0, r1 and r2.
type replicas struct {
	*nodetest.Network
	a *nodetest.Host

	mu     sync.Mutex
	starts map[string][]string // the members that started each body
}

var members = []string{"r0", "r1", "r2"}

// work is a member's handler. The reply is the member's name.
type work func(ctx context.Context, member string) error

func takes(d time.Duration) work {
	return func(ctx context.Context, _ string) error {
		_, err := slowEcho(d)(ctx, &node.Request{})
		return err
	}
}

func withReplicas(t *testing.T, shared bool, w work, test func(*testing.T, *replicas), opts ...node.OpOption) {
	t.Helper()
	nodetest.Run(t, append([]string{"a"}, members...), func(t *testing.T, net *nodetest.Network) {
		r := &replicas{Network: net, starts: map[string][]string{}}
		if shared {
			net.ShareLedger(members...)
		}
		for _, name := range members {
			net.Start(name, node.Config{Allow: []string{"a"}}, func(n *node.Node) {
				n.Handle("op", func(ctx context.Context, req *node.Request) ([]byte, error) {
					r.mu.Lock()
					r.starts[string(req.Body)] = append(r.starts[string(req.Body)], name)
					r.mu.Unlock()
					return []byte(name), w(ctx, name)
				}, opts...)
			})
		}
		r.a = net.Start("a", node.Config{Groups: map[string]node.Group{"g": {Members: members, SharedLedger: shared}}}, nil)
		test(t, r)
	})
}

func (r *replicas) call(ctx context.Context, body any, opts ...node.CallOption) (string, error) {
	reply, err := r.a.Node().Call(ctx, "g", "op", fmt.Append(nil, body), opts...)
	return string(reply), err
}

func (r *replicas) mustCall(t *testing.T, body any, opts ...node.CallOption) string {
	t.Helper()
	member, err := r.call(t.Context(), body, opts...)
	if err != nil {
		t.Error(err)
	}
	return member
}

func (r *replicas) startsOf(body any) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.starts[fmt.Sprint(body)]
}

func (r *replicas) wantEachOnce(t *testing.T) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	for body, at := range r.starts {
		if len(at) != 1 {
			t.Errorf("%s started at %v", body, at)
		}
	}
}

// spread makes n calls at once, and counts those that each member served.
func (r *replicas) spread(t *testing.T, n int) string {
	t.Helper()
	served := make([]string, n)
	together(n, func(i int) { served[i] = r.mustCall(t, i) })
	all := strings.Join(served, " ")
	return fmt.Sprint(strings.Count(all, "r0"), strings.Count(all, "r1"), strings.Count(all, "r2"))
}

func TestAGroupSpreadsItsLoadOverTheMembersThatAreUp(t *testing.T) {
	withReplicas(t, false, takes(time.Second), func(t *testing.T, r *replicas) {
		if got := r.spread(t, 30); got != "10 10 10" {
			t.Errorf("a new node's first burst went %s", got)
		}
		if err := r.Host("r1").Node().Shutdown(t.Context()); err != nil {
			t.Error(err)
		}
		time.Sleep(time.Second)
		began := time.Now()
		if got := r.spread(t, 30); got != "15 0 15" || time.Since(began) > 1100*time.Millisecond {
			t.Errorf("with one member down it went %s, in %v", got, time.Since(began))
		}
		r.Host("r1").Restart()
		r.mustCall(t, "gives the link time to come up")
		if got := r.spread(t, 30); got != "10 10 10" {
			t.Errorf("after its return it went %s", got)
		}
		if g := r.a.Node().Status().Groups; len(g) != 1 || !g[0].Members[1].Linked || g[0].Members[1].Calls != 0 {
			t.Errorf("status shows %+v", g)
		}
	})
}

func TestWhatTakesOnePeerNamesAGroupsMembers(t *testing.T) {
	withReplicas(t, false, takes(0), func(t *testing.T, r *replicas) {
		if _, err := r.a.Node().Ping(t.Context(), "g"); err == nil || !strings.Contains(err.Error(), "name a member: r0, r1, r2") {
			t.Errorf("got %v", err)
		}
	})
}

func TestAGroupAvoidsAMemberThatFailsOrIsBusy(t *testing.T) {
	w := func(_ context.Context, member string) error {
		return map[string]error{"r0": errors.New("it broke"), "r1": node.TryLater(time.Minute)}[member]
	}
	withReplicas(t, false, w, func(t *testing.T, r *replicas) {
		failures, began := 0, time.Now()
		for i := range 100 {
			if _, err := r.call(t.Context(), i); err != nil {
				wantError(t, err, node.ErrFailed, node.RanYes)
				failures++
			}
		}
		if failures != 5 || time.Since(began) > time.Second {
			t.Errorf("%d calls failed, in %v", failures, time.Since(began))
		}
	})
}

func TestAGroupWithNoMemberUpFailsAndThenRecovers(t *testing.T) {
	withReplicas(t, false, takes(0), func(t *testing.T, r *replicas) {
		for _, name := range members {
			r.Host(name).Crash()
		}
		_, err := r.call(t.Context(), "x")
		wantError(t, err, node.ErrUnreachable, node.RanNo)
		meanwhile(t, 5*time.Second, r.Host("r2").Restart)
		if got := r.mustCall(t, "x"); got != "r2" {
			t.Errorf("%q answered", got)
		}
	})
}

func TestWorkThatMayHaveRunMovesToAnotherLedgerOnlyIfIdempotent(t *testing.T) {
	crash := func(t *testing.T, r *replicas) {
		meanwhile(t, time.Second, func() {
			h := r.Host(r.startsOf("x")[0])
			h.Crash()
			time.Sleep(20 * time.Second)
			h.Restart()
		})
	}
	withReplicas(t, false, takes(5*time.Second), func(t *testing.T, r *replicas) {
		crash(t, r)
		_, err := r.call(t.Context(), "x")
		wantError(t, err, node.ErrInterrupted, node.RanUnknown)
		r.wantEachOnce(t)
	})
	withReplicas(t, false, takes(5*time.Second), func(t *testing.T, r *replicas) {
		crash(t, r)
		if _, err := r.call(timeout(t, 10*time.Second), "x"); err != nil || len(r.startsOf("x")) != 2 {
			t.Errorf("%v, after starts at %v", err, r.startsOf("x"))
		}
	}, node.Idempotent())
}

func TestAMemberThatLosesItsLedgerIsNotReplaced(t *testing.T) {
	withReplicas(t, false, takes(5*time.Second), func(t *testing.T, r *replicas) {
		meanwhile(t, time.Second, func() {
			h := r.Host(r.startsOf("x")[0])
			h.Crash()
			h.LoseDisk()
			h.Restart()
		})
		_, err := r.call(t.Context(), "x")
		wantError(t, err, node.ErrLedgerChanged, node.RanUnknown)
		r.wantEachOnce(t)
	})
}

func TestAKeyAlwaysGoesToTheSameMember(t *testing.T) {
	withReplicas(t, false, takes(0), func(t *testing.T, r *replicas) {
		homes, used := make([]string, 40), map[string]bool{}
		for i := range homes {
			homes[i] = r.mustCall(t, i, node.Key(fmt.Sprint(i)))
			used[homes[i]] = true
		}
		r.a.Crash()
		r.Host(homes[0]).Crash()
		r.a.Restart()
		_, err := r.call(timeout(t, 10*time.Second), 0, node.Key("0"))
		wantError(t, err, node.ErrDeadline, node.RanUnknown)
		r.Host(homes[0]).Restart()
		for i, home := range homes {
			if got := r.mustCall(t, i, node.Key(fmt.Sprint(i))); got != home {
				t.Errorf("key %d went to %s, and then to %s", i, home, got)
			}
		}
		if r.wantEachOnce(t); len(used) != 3 {
			t.Errorf("the keys all went to %v", used)
		}
	})
}

func TestMembersWithOneLedgerAreOneReceiver(t *testing.T) {
	var cancels atomic.Int64
	w := func(ctx context.Context, member string) error {
		err := takes(10*time.Second)(ctx, member)
		if errors.Is(err, context.Canceled) {
			cancels.Add(1)
		}
		return err
	}
	withReplicas(t, true, w, func(t *testing.T, r *replicas) {
		meanwhile(t, time.Second, func() { r.Partition("a", r.startsOf("attach")[0]) })
		r.mustCall(t, "attach")

		meanwhile(t, time.Second, func() { r.Partition("a", r.startsOf("cancel")[0]) })
		_, err := r.call(cancelAfter(t, 5*time.Second), "cancel")
		wantError(t, err, node.ErrCancelled, node.RanYes)
		if time.Sleep(2 * time.Second); cancels.Load() != 1 {
			t.Error("the cancel did not reach the member that ran it")
		}

		r.a.Crash() // and so forgets which ledger the two that are cut off have
		r.a.Restart()
		together(20, func(i int) { r.mustCall(t, i/2, node.Key(fmt.Sprint(i/2))) })
		r.wantEachOnce(t)
	})
}

func TestARollingRestartUnderLoadShowsNoError(t *testing.T) {
	for _, shared := range []bool{false, true} {
		withReplicas(t, shared, takes(200*time.Millisecond), func(t *testing.T, r *replicas) {
			var done atomic.Bool
			meanwhile(t, time.Second, func() {
				defer done.Store(true)
				for _, name := range members {
					if err := r.Host(name).Node().Shutdown(t.Context()); err != nil {
						t.Error(err)
					}
					time.Sleep(2 * time.Second)
					r.Host(name).Restart()
					time.Sleep(time.Second)
				}
			})
			together(12, func(caller int) {
				for i := 0; !done.Load(); i++ {
					body, opts := fmt.Sprint(caller, "/", i), []node.CallOption(nil)
					if caller%2 == 0 {
						opts = append(opts, node.Key(body))
					}
					r.mustCall(t, body, opts...)
				}
			})
			r.wantEachOnce(t)
		})
	}
}

func TestAHedgeOutrunsASlowMemberWithinTheBudget(t *testing.T) {
	slow := func(ctx context.Context, member string) error {
		return takes(map[string]time.Duration{"r0": time.Minute}[member])(ctx, member)
	}
	hedge := node.Hedge(100 * time.Millisecond)
	withReplicas(t, false, slow, func(t *testing.T, r *replicas) {
		for i := range 9 {
			if _, err := r.call(timeout(t, time.Second), i, hedge); err != nil {
				t.Error(err)
			}
		}
		if time.Sleep(time.Second); poolOf(t, r.Host("r0").Node(), "op").Running != 0 {
			t.Error("the losers were not cancelled")
		}
	}, node.Idempotent())
	withReplicas(t, false, takes(time.Second), func(t *testing.T, r *replicas) {
		hedges := eventsOf(r.a.Node(), node.EventHedge)
		together(300, func(i int) { r.mustCall(t, i, hedge) })
		if got := len(hedges()); got == 0 || got > 3*50 {
			t.Errorf("%d hedges; the three budgets allow 150", got)
		}
	}, node.Idempotent())
	withReplicas(t, false, takes(time.Second), func(t *testing.T, r *replicas) {
		r.mustCall(t, "not idempotent", hedge)
		r.wantEachOnce(t)
	})
}

func TestStatusIgnoresLaterChangesToTheConfigsGroups(t *testing.T) {
	groups := map[string]node.Group{}
	n := must(node.New(node.Config{Groups: groups}))
	defer n.Close()
	groups["later"] = node.Group{Members: []string{n.ID()}}
	if s := n.Status(); len(s.Groups) > 0 {
		t.Errorf("the node has the groups %v", s.Groups)
	}
}
