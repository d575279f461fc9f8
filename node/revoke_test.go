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

func TestRevokedPeerGetsNoMoreOfTheReply(t *testing.T) {
	streaming := func(ctx context.Context, req *node.Request) ([]byte, error) {
		check(req.Send([]byte("start")))
		return deafEcho(ctx, req)
	}
	for name, c := range map[string]struct {
		handler node.Handler
		code    node.Code
	}{
		"obeys":   {slowEcho(time.Minute), node.ErrCancelled},
		"replies": {deafEcho, node.ErrDenied},
		"streams": {streaming, node.ErrCancelled},
	} {
		t.Run(name, func(t *testing.T) {
			withPair(t, c.handler, func(t *testing.T, p *pair) {
				meanwhile(t, time.Second, func() { check(p.b.Node().Revoke("a")) })
				_, err := p.call(t.Context(), "secret")
				wantError(t, err, c.code, node.RanYes)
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
		_, err := a.Call(cancelAfter(t, time.Second), "b", "op", []byte("secret"), node.Key("k"), node.KeepRunning())
		wantError(t, err, node.ErrCancelled, node.RanYes)
		check(b.Revoke("a", "op"))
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
