package node_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"os"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
	"github.com/wilco-p2p/wilco/node/monitor"
)

func Example_monitor() {
	n, stop := serving(func(*node.Node) {})
	defer stop()

	m, err := monitor.New(n, monitor.Config{Metrics: "127.0.0.1:0", Dashboard: "127.0.0.1:0"})
	if err != nil {
		log.Fatal(err)
	}
	defer m.Close()
	log.Println(m.MetricsURL(), m.DashboardURL())

	page, err := http.Get(m.MetricsURL())
	check(err)
	defer page.Body.Close()
	fmt.Println(page.Status)
	// Output: 200 OK
}

func Example_gateway() {
	ctx, query := context.Background(), []byte("quic\n")
	dir := must(os.MkdirTemp("", "wilco"))
	defer os.RemoveAll(dir)
	n, stop := serving(func(agent *node.Node) { agent.Handle("search", echo) })
	defer stop()
	server := gateway.NewServer(gateway.New(gateway.Config{Node: n}), slog.Default())
	defer server.Close()
	socket := must(gateway.Listen(dir))
	go func() { _ = server.Serve(socket) }() // until Close

	client, err := gateway.Dial(ctx, dir)
	check(err)
	defer client.Close()
	info, err := client.Call(ctx, gateway.Request{Peer: "agent", Op: "search", Body: query}, os.Stdout, nil)
	fmt.Println(info.Attempts, err)
	// Output:
	// quic
	// 1 <nil>
}
