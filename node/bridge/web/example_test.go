package web_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/bridge/web"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleTransport() {
	ctx := context.Background()
	caller, err := node.New(node.Config{})
	check(err)
	check(caller.Start(ctx))
	defer caller.Shutdown(ctx)

	// On another machine: an HTTP service, and the node that offers it as "orders".
	var orders atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "order %d at %s", orders.Add(1), r.URL.Path)
	}))
	defer server.Close()
	service, err := web.NewService(web.ServiceConfig{URL: server.URL})
	check(err)
	defer service.Close()
	shop, err := node.New(node.Config{Listen: []string{"127.0.0.1:0"}, Allow: []string{caller.ID()}})
	check(err)
	shop.Handle("orders", service.Handle)
	check(shop.Start(ctx))
	defer shop.Shutdown(ctx)

	peer := shop.Addrs()[0] // or a saved name
	client := &http.Client{Transport: &web.Transport{Node: caller, Peer: peer, Op: "orders"}}
	for range 2 {
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://shop/books", strings.NewReader("one atlas"))
		check(err)
		req.Header.Set("Idempotency-Key", "order-17") // so it runs once
		res, err := client.Do(req)
		if e, ok := errors.AsType[*node.Error](err); ok {
			log.Fatalf("%s; ran: %s", e.Code, e.Ran)
		}
		check(err)
		body, err := io.ReadAll(res.Body)
		check(err)
		res.Body.Close()
		fmt.Printf("%s: %s (replayed: %s)\n", res.Status, body, res.Header.Get("Wilco-Replayed"))
	}
	// Output:
	// 200 OK: order 1 at /books (replayed: false)
	// 200 OK: order 1 at /books (replayed: true)
}
