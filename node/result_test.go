package node_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

// busyOnce asks the first request to come back after d, and echoes the rest.
func busyOnce(d time.Duration) node.Handler {
	var asked atomic.Bool
	return func(_ context.Context, req *node.Request) ([]byte, error) {
		if !asked.Swap(true) {
			return nil, node.TryLater(d)
		}
		return req.Body, nil
	}
}

// onlyCall is the ID of the one call that n has under way.
func onlyCall(t *testing.T, n *node.Node) node.ID {
	t.Helper()
	list, err := n.Requests(t.Context(), 0)
	if len(list) != 1 {
		t.Errorf("the requests are %v, %v", list, err)
		return node.ID{}
	}
	return list[0].ID
}

func TestAKeyHasNotRunOnlyIfThePeerHasJustSaidSo(t *testing.T) {
	t.Run("a wait that ends the call is not begun", func(t *testing.T) {
		withPair(t, busyOnce(time.Minute), func(t *testing.T, p *pair) {
			began := time.Now()
			_, err := p.call(timeout(t, 30*time.Second), "", node.Key("k"))
			if e := wantError(t, err, node.ErrBusy, node.RanNo); e.RetryAfter != time.Minute || time.Since(began) > time.Second {
				t.Errorf("after %v it is to be retried in %v", time.Since(began), e.RetryAfter)
			}
		})
	})
	t.Run("the key runs during a backoff", func(t *testing.T) {
		withPair(t, busyOnce(time.Minute), func(t *testing.T, p *pair) {
			meanwhile(t, time.Second, func() { p.mustCall(t, "paid", node.Key("k")) })
			_, err := p.call(cancelAfter(t, 30*time.Second), "paid", node.Key("k"))
			wantError(t, err, node.ErrCancelled, node.RanUnknown)
		})
	})
	t.Run("the key runs after its send has failed", func(t *testing.T) {
		withPair(t, echo, func(t *testing.T, p *pair) {
			a, key := p.a.Node(), node.Query{Peer: "b", Op: "later", Key: "k"}
			id, _ := a.Send(t.Context(), "b", "later", nil, node.Key("k"))
			_, _ = a.Result(t.Context(), node.Query{ID: id, Wait: true})
			s, _ := a.Result(t.Context(), key)
			wantError(t, s.Err, node.ErrUnknownOp, node.RanNo)

			p.b.Node().Handle("later", echo)
			if _, err := a.Call(t.Context(), "b", "later", []byte("paid"), node.Key("k")); err != nil {
				t.Fatal(err)
			}
			if s, err := a.Result(t.Context(), key); string(s.Reply) != "paid" {
				t.Errorf("the key is %s: %v, %v", s.State, s.Err, err)
			}
			p.b.Crash()
			s, _ = a.Result(t.Context(), key)
			wantError(t, s.Err, node.ErrUnknownOp, node.RanUnknown)
		})
	})
}

func TestCancelEndsTheNodesOwnCallInBackoff(t *testing.T) {
	withPair(t, busyOnce(10*time.Second), func(t *testing.T, p *pair) {
		meanwhile(t, time.Second, func() {
			s, err := p.a.Node().Cancel(t.Context(), node.Query{ID: onlyCall(t, p.a.Node())})
			if err != nil {
				t.Error(err)
			}
			wantError(t, s.Err, node.ErrCancelled, node.RanNo)
		})
		_, err := p.call(t.Context(), "", node.KeepRunning())
		wantError(t, err, node.ErrCancelled, node.RanNo)
		time.Sleep(time.Minute)
		p.wantStarts(t, 1)
	})
}

func TestResultFollowsTheNodesOwnCallThroughItsBackoff(t *testing.T) {
	withPair(t, busyOnce(10*time.Second), func(t *testing.T, p *pair) {
		followed := make(chan node.RequestStatus)
		meanwhile(t, time.Second, func() {
			q := node.Query{ID: onlyCall(t, p.a.Node())}
			if s, err := p.a.Node().Result(t.Context(), q); s.State != node.StateQueued {
				t.Errorf("it is %q: %v", s.State, err)
			}
			q.Wait = true
			s, _ := p.a.Node().Result(t.Context(), q)
			followed <- s
		})
		p.mustCall(t, "paid")
		if s := <-followed; string(s.Reply) != "paid" {
			t.Errorf("it is %q: %v", s.State, s.Err)
		}
	})
}

func TestResultAndCancelReachACallToAGroup(t *testing.T) {
	members := []string{"m1", "m2", "m3"}
	nodetest.Run(t, append([]string{"a"}, members...), func(t *testing.T, net *nodetest.Network) {
		for _, name := range members {
			net.Start(name, node.Config{Allow: []string{"a"}}, func(n *node.Node) { n.Handle("op", slowEcho(time.Minute)) })
		}
		a := net.Start("a", node.Config{Groups: map[string]node.Group{"g": {Members: members}}}, nil).Node()
		meanwhile(t, time.Second, func() {
			q := node.Query{ID: onlyCall(t, a)}
			if s, err := a.Result(t.Context(), q); s.State != node.StateRunning {
				t.Errorf("it is %q: %v", s.State, err)
			}
			if _, err := a.Cancel(t.Context(), q); err != nil {
				t.Error(err)
			}
		})
		_, err := a.Call(t.Context(), "g", "op", nil)
		wantError(t, err, node.ErrCancelled, node.RanYes)

		if _, err := a.Call(t.Context(), "g", "op", []byte("paid"), node.Key("k")); err != nil {
			t.Fatal(err)
		}
		if s, err := a.Result(t.Context(), node.Query{Peer: "g", Op: "op", Key: "k"}); string(s.Reply) != "paid" {
			t.Errorf("the key is %q: %v", s.State, err)
		}
		_, err = a.Result(t.Context(), node.Query{Peer: "g", Op: "op", Key: "unused"})
		wantError(t, err, node.ErrNotFound, node.RanUnknown)
	})
}

func TestAQueryThatNamesNoRequestSaysHowTo(t *testing.T) {
	n := must(node.New(node.Config{}))
	defer n.Close()
	_, err := n.Result(t.Context(), node.Query{})
	if e := wantError(t, err, node.ErrBadRequest, node.RanUnknown); !strings.Contains(e.Message, "by its ID") {
		t.Errorf("the message is %q", e.Message)
	}
}
