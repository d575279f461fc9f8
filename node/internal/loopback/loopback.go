// Package loopback starts nodes on real sockets, for tests that wait for real
// processes or servers and so cannot use nodetest's virtual time.
package loopback

import (
	"log/slog"
	"testing"

	"github.com/wilco-p2p/wilco/node"
)

// Start runs a silent node until the test ends.
func Start(t testing.TB, cfg node.Config) *node.Node {
	t.Helper()
	cfg.Listen, cfg.Logger = []string{"127.0.0.1:0"}, slog.New(slog.DiscardHandler)
	n, err := node.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { n.Close() })
	if err := n.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	return n
}

// Caller is Start for a node that may call every operation of far, by the name "far".
func Caller(t testing.TB, far *node.Node, cfg node.Config) *node.Node {
	t.Helper()
	cfg.Peers = map[string]string{"far": far.Addrs()[0]}
	n := Start(t, cfg)
	if err := far.Allow(n.ID()); err != nil {
		t.Fatal(err)
	}
	return n
}
