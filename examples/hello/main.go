// Hello starts two nodes on loopback. The shop sends one charge twice, with one
// key, and the bank runs it once.
//
//	go run ./examples/hello
package main

import (
	"context"
	"fmt"
	"log"
	"sync/atomic"

	"github.com/wilco-p2p/wilco/node"
)

func main() {
	ctx := context.Background()

	shop, err := node.New(node.Config{})
	check(err)
	check(shop.Start(ctx))
	defer shop.Close()

	bank, err := node.New(node.Config{Listen: []string{"127.0.0.1:0"}, Allow: []string{shop.ID()}})
	check(err)
	var receipts atomic.Int64
	bank.Handle("charge", func(_ context.Context, req *node.Request) ([]byte, error) {
		return fmt.Appendf(nil, "receipt %d for %s", receipts.Add(1), req.Body), nil
	})
	check(bank.Start(ctx))
	defer bank.Close()

	for range 2 {
		reply, err := shop.Call(ctx, bank.Addrs()[0], "charge", []byte("10 EUR"), node.Key("order-17"))
		check(err)
		fmt.Println(string(reply))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
