package node_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx := context.Background()

	shop, err := node.New(node.Config{})
	check(err)
	check(shop.Start(ctx))
	defer shop.Shutdown(ctx)

	bank, err := node.New(node.Config{Listen: []string{"127.0.0.1:0"}, Allow: []string{shop.ID()}})
	check(err)
	var receipts atomic.Int64
	bank.Handle("charge", func(_ context.Context, req *node.Request) ([]byte, error) {
		return fmt.Appendf(nil, "receipt %d for %s", receipts.Add(1), req.Body), nil
	})
	check(bank.Start(ctx))
	defer bank.Shutdown(ctx)

	for range 2 {
		reply, err := shop.Call(ctx, bank.Addrs()[0], "charge", []byte("10 EUR"), node.Key("order-17"))
		check(err)
		fmt.Println(string(reply))
	}
	// Output:
	// receipt 1 for 10 EUR
	// receipt 1 for 10 EUR
}

// serving starts a caller, n, that knows a node with these operations as "agent".
func serving(register func(*node.Node)) (n *node.Node, stop func()) {
	return servingWith(node.Config{}, register)
}

// servingWith is serving, with the caller's Config.
func servingWith(cfg node.Config, register func(*node.Node)) (n *node.Node, stop func()) {
	agent := must(node.New(node.Config{Listen: []string{"127.0.0.1:0"}}))
	register(agent)
	check(agent.Start(context.Background()))
	cfg.Peers = map[string]string{"agent": agent.Addrs()[0]}
	n = must(node.New(cfg))
	check(errors.Join(agent.Allow(n.ID()), n.Start(context.Background())))
	return n, func() { check(errors.Join(n.Close(), agent.Close())) }
}

func ExampleError() {
	ctx := context.Background()
	n, stop := serving(func(*node.Node) {})
	defer stop()

	_, err := n.Call(ctx, "agent", "charge", []byte("10 EUR"))
	if e, failed := errors.AsType[*node.Error](err); failed {
		switch e.Ran {
		case node.RanNo:
			fmt.Println("safe to try elsewhere:", e.Code)
		case node.RanYes, node.RanUnknown:
			fmt.Println("check before repeating request", e.ID)
		}
	}
	// Output: safe to try elsewhere: unknown_operation
}

func ExampleNode_Stream() {
	ctx := context.Background()
	n, stop := serving(func(agent *node.Node) {
		agent.Handle("words", func(_ context.Context, req *node.Request) ([]byte, error) {
			for word := range strings.FieldsSeq(string(req.Body)) {
				if err := req.Send([]byte(word)); err != nil {
					return nil, err
				}
			}
			return nil, nil
		})
	})
	defer stop()

	for chunk, err := range n.Stream(ctx, "agent", "words", []byte("received and understood")) {
		check(err)
		fmt.Println(string(chunk))
	}
	// Output:
	// received
	// and
	// understood
}

func ExampleCallJSON() {
	ctx := context.Background()
	type pair struct{ A, B int }
	n, stop := serving(func(agent *node.Node) {
		node.HandleJSON(agent, "add", func(_ context.Context, _ *node.Request, in pair) (int, error) {
			return in.A + in.B, nil
		}, node.Idempotent())
	})
	defer stop()

	sum, err := node.CallJSON[int](ctx, n, "agent", "add", pair{2, 3})
	fmt.Println(sum, err)
	// Output: 5 <nil>
}

func ExampleNode_Send() {
	ctx, order := context.Background(), []byte("10 EUR")
	dir := must(os.MkdirTemp("", "wilco"))
	defer os.RemoveAll(dir)
	n, stop := servingWith(node.Config{Dir: dir}, func(agent *node.Node) { agent.Handle("charge", echo) })
	defer stop()

	id, err := n.Send(ctx, "agent", "charge", order, node.Key("order-17"), node.SendTimeout(time.Hour))
	check(err)
	status, err := n.Result(ctx, node.Query{ID: id, Wait: true}) // status.Reply or status.Err
	fmt.Println(status.State, string(status.Reply), err)
	// Output: done 10 EUR <nil>
}

func ExampleFallbacks() {
	ctx, query := context.Background(), []byte("quic")
	cfg := node.Config{
		Pools: map[string]node.Pool{"research": {Concurrency: 8, Queue: 8}},
		Routes: []node.Route{{Peer: "agent", Op: "search", Options: []node.CallOption{
			node.Through("research"), node.Share(0.5),
			node.Fallbacks(node.Alternate("", "search-lite"), node.LastGood(time.Hour)),
		}}},
	}
	n, stop := servingWith(cfg, func(agent *node.Node) {
		agent.Handle("search", func(context.Context, *node.Request) ([]byte, error) {
			return nil, node.TryLater(time.Millisecond)
		})
		agent.Handle("search-lite", echo)
	})
	defer stop()

	var mark node.Degraded
	reply, err := n.Call(ctx, "agent", "search", query, node.AcceptDegraded(&mark))
	if mark.Kind != "" { // alternate, cached, partial or static; see also Age, Missing and Err
		fmt.Println("degraded:", mark.Kind, "after", mark.Cause)
	}
	fmt.Println(string(reply), err)
	// Output:
	// degraded: alternate after busy
	// quic <nil>
}

func TestTheManualsTestNetwork(t *testing.T) {
	nodetest.Run(t, []string{"a", "b"}, func(t *testing.T, net *nodetest.Network) {
		a := net.Start("a", node.Config{}, nil)
		net.Start("b", node.Config{Allow: []string{"a"}}, func(n *node.Node) {
			n.Handle("think", func(context.Context, *node.Request) ([]byte, error) {
				time.Sleep(9 * time.Minute)
				return []byte("42"), nil
			})
		})
		net.Set(nodetest.Conditions{Latency: 20 * time.Millisecond, Loss: 0.05})
		time.AfterFunc(time.Minute, func() { net.Cut("a", "b") })
		if reply, err := a.Node().Call(t.Context(), "b", "think", nil); string(reply) != "42" {
			t.Errorf("got %q, %v", reply, err)
		}
	})
}
