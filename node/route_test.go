package node_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

func token(value string) node.CallOption { return node.Meta(map[string]string{"token": value}) }

func tellToken(n *node.Node) {
	n.Handle("op", func(_ context.Context, req *node.Request) ([]byte, error) { return []byte(req.Meta["token"]), nil })
}

func TestARouteAppliesHoweverItsPeerIsNamed(t *testing.T) {
	nodetest.Run(t, []string{"a", "b", "c"}, func(t *testing.T, net *nodetest.Network) {
		b := net.Start("b", node.Config{Allow: []string{"a"}}, tellToken)
		c := net.Start("c", node.Config{Allow: []string{"a"}}, tellToken)
		a := net.Start("a", node.Config{Peers: map[string]string{"alias": b.Addr()}, Routes: []node.Route{
			{Peer: "b", Options: []node.CallOption{token("by name")}},
			{Peer: c.ID(), Options: []node.CallOption{token("by ID")}},
		}}, nil).Node()
		if _, err := a.Ping(t.Context(), "b"); err != nil { // A bare ID needs a link.
			t.Fatal(err)
		}
		for peer, want := range map[string]string{
			"b": "by name", b.ID(): "by name", b.Addr(): "by name", "alias": "", "c": "by ID", c.Addr(): "by ID",
		} {
			if reply, err := a.Call(t.Context(), peer, "op", nil); string(reply) != want || err != nil {
				t.Errorf("as %s: got %q, %v; want %q", peer, reply, err, want)
			}
		}
	})
}

func TestAnAlternateGetsNoMetadataOfAnotherPeersRoute(t *testing.T) {
	nodetest.Run(t, []string{"a", "down", "routed", "plain"}, func(t *testing.T, net *nodetest.Network) {
		net.Start("routed", node.Config{Allow: []string{"a"}}, tellToken)
		net.Start("plain", node.Config{Allow: []string{"a"}}, tellToken)
		a := net.Start("a", node.Config{Routes: []node.Route{
			{Peer: "down", Options: []node.CallOption{token("secret")}},
			{Peer: "routed", Options: []node.CallOption{token("its own")}},
		}}, nil).Node()
		for _, c := range []struct {
			alternate, want string
			opts            []node.CallOption
		}{{"routed", "its own", nil}, {"plain", "", nil}, {"routed", "the call's", []node.CallOption{token("the call's")}}} {
			opts := append([]node.CallOption{node.Fallbacks(node.Alternate(c.alternate, "")), node.AcceptDegraded(new(node.Degraded))}, c.opts...)
			if reply, err := a.Call(t.Context(), "down", "op", nil, opts...); string(reply) != c.want || err != nil {
				t.Errorf("%s got the token %q, want %q: %v", c.alternate, reply, c.want, err)
			}
		}
	})
}

func TestLastGoodAnswersOnlyItsOwnKey(t *testing.T) {
	withPair(t, echo, func(t *testing.T, p *pair) {
		call := func(opts ...node.CallOption) (string, error) {
			return p.call(t.Context(), "10 EUR", append(opts, node.Fallbacks(node.LastGood(0)), node.AcceptDegraded(new(node.Degraded)))...)
		}
		_, _ = call(node.Key("17"))
		p.b.Crash()
		if reply, err := call(node.Key("17")); reply != "10 EUR" {
			t.Errorf("its own key got %q, %v", reply, err)
		}
		for _, other := range [][]node.CallOption{{node.Key("18")}, nil} {
			if reply, err := call(other...); err == nil {
				t.Errorf("another request got %q", reply)
			}
		}
	})
}

func TestAnAttemptIsAsIdempotentAsTheMemberThatGotIt(t *testing.T) {
	members := []string{"old", "new1", "new2"}
	nodetest.Run(t, append([]string{"a"}, members...), func(t *testing.T, net *nodetest.Network) {
		var starts atomic.Int64
		running := make(chan string, len(members))
		serve := func(name string, opts ...node.OpOption) {
			net.Start(name, node.Config{Allow: []string{"a"}}, func(n *node.Node) {
				n.Handle("op", func(ctx context.Context, req *node.Request) ([]byte, error) {
					starts.Add(1)
					running <- name
					return slowEcho(time.Second)(ctx, req)
				}, opts...)
			})
		}
		serve("old", node.Idempotent())
		a := net.Start("a", node.Config{Groups: map[string]node.Group{"g": {Members: members}}}, nil).Node()
		meanwhile(t, 0, func() {
			first := <-running
			serve("new1")
			serve("new2")
			net.Host(first).Crash()
			net.Host(<-running).Crash()
		})
		if _, err := a.Call(timeout(t, time.Minute), "g", "op", nil); err == nil || starts.Load() != 2 {
			t.Errorf("it started %d times, want once on the old version and once on the new: %v", starts.Load(), err)
		}
	})
}
