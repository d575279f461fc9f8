package node_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

func TestAHedgeNeverRunsOnAMemberThatIsNotIdempotent(t *testing.T) {
	members := []string{"old1", "old2", "new"}
	nodetest.Run(t, append([]string{"a"}, members...), func(t *testing.T, net *nodetest.Network) {
		for _, name := range members[:2] {
			net.Start(name, node.Config{Allow: []string{"a"}}, func(n *node.Node) { n.Handle("op", slowEcho(time.Minute), node.Idempotent()) })
		}
		var starts atomic.Int64
		meanwhile(t, 5*time.Second, func() {
			net.Start("new", node.Config{Allow: []string{"a"}}, func(n *node.Node) {
				n.Handle("op", func(ctx context.Context, req *node.Request) ([]byte, error) {
					starts.Add(1)
					return slowEcho(time.Minute)(ctx, req)
				})
			})
			net.Host("old1").Crash()
			net.Host("old2").Crash()
		})
		a := net.Start("a", node.Config{Groups: map[string]node.Group{"g": {Members: members}}}, nil).Node()
		if _, err := a.Call(t.Context(), "g", "op", nil, node.Hedge(time.Second)); err != nil || starts.Load() != 1 {
			t.Errorf("the handler that is not idempotent started %d times: %v", starts.Load(), err)
		}
	})
}
