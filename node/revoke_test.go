package node_test

import (
	"context"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

// deafEcho replies after a minute, whatever it is told meanwhile.
func deafEcho(_ context.Context, req *node.Request) ([]byte, error) {
	time.Sleep(time.Minute)
	return req.Body, nil
}

func TestRevokedPeerIsAnsweredAtOnceAndGetsNoMoreOfTheReply(t *testing.T) {
	streaming := func(ctx context.Context, req *node.Request) ([]byte, error) {
		check(req.Send([]byte("start")))
		return deafEcho(ctx, req)
	}
	for name, h := range map[string]node.Handler{"whole": deafEcho, "streamed": streaming} {
		t.Run(name, func(t *testing.T) {
			withPair(t, h, func(t *testing.T, p *pair) {
				meanwhile(t, time.Second, func() { check(p.b.Node().Revoke("a")) })
				_, err := p.call(timeout(t, 2*time.Second), "secret")
				wantError(t, err, node.ErrCancelled, node.RanYes)
				time.Sleep(time.Minute)
			})
		})
	}
}

// wantNoAccess tries every question about the key "k" of an operation that a has lost.
func wantNoAccess(t *testing.T, a *node.Node, peer string) {
	t.Helper()
	_, err := a.Call(t.Context(), peer, "op", []byte("secret"), node.Key("k"))
	wantError(t, err, node.ErrDenied, node.RanUnknown)
	q := node.Query{Peer: peer, Op: "op", Key: "k", Wait: true}
	_, err = a.Result(t.Context(), q)
	wantError(t, err, node.ErrDenied, node.RanUnknown)
	_, err = a.Cancel(t.Context(), q)
	wantError(t, err, node.ErrDenied, node.RanUnknown)
}

func startWithTwoGrants(net *nodetest.Network, name string, h node.Handler) *node.Node {
	cfg := node.Config{Grants: map[string][]string{"a": {"op", "echo"}}}
	return net.Start(name, cfg, func(n *node.Node) { n.Handle("op", h) }).Node()
}

func TestPeerCannotFollowARunOfAnOperationThatItHasLost(t *testing.T) {
	nodetest.Run(t, []string{"a", "b"}, func(t *testing.T, net *nodetest.Network) {
		a, b := net.Start("a", node.Config{}, nil).Node(), startWithTwoGrants(net, "b", deafEcho)
		meanwhile(t, time.Second, func() { check(b.Revoke("a", "op")) })
		_, err := a.Call(t.Context(), "b", "op", []byte("secret"), node.Key("k"))
		wantError(t, err, node.ErrCancelled, node.RanYes)
		wantNoAccess(t, a, "b")
		time.Sleep(time.Minute)
		wantNoAccess(t, a, "b")
	})
}

func TestPeerCannotCancelThroughAReplicaThatHasRevokedIt(t *testing.T) {
	nodetest.Run(t, []string{"a", "b", "c"}, func(t *testing.T, net *nodetest.Network) {
		net.ShareLedger("b", "c")
		a := net.Start("a", node.Config{}, nil).Node()
		startWithTwoGrants(net, "b", alwaysCrash)
		check(startWithTwoGrants(net, "c", echo).Revoke("a", "op"))
		_, err := a.Call(t.Context(), "b", "op", []byte("secret"), node.Key("k"))
		wantInterruptedByKill(t, err)
		wantNoAccess(t, a, "c")
		_, err = a.Call(t.Context(), "b", "op", []byte("secret"), node.Key("k"))
		wantInterruptedByKill(t, err)
	})
}
