// Payments is one replica of an agent that moves money exactly once, however
// often a transfer is sent and whichever replicas die meanwhile.
//
//	BANK=postgres://user:password@localhost/bank
//	export WILCO_LEDGER="$BANK?wilco_schema=payments"
//	psql $BANK -f examples/payments/schema.sql -c "insert into accounts values ('rent', 0), ('cash', 100)"
//	ONE=$(wilco id --home one)
//	WILCO_KEY_FILE=one/identity WILCO_LISTEN=127.0.0.1:4710 WILCO_ALLOW=$(wilco id) go run ./examples/payments &
//	wilco call $ONE@127.0.0.1:4710 transfer '{"from": "cash", "to": "rent", "amount": 30}' --key rent-may
//
// Each further replica has the same ledger, and a key file of its own.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/dedup/postgres"
	"github.com/wilco-p2p/wilco/node"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ledger, err := postgres.Open(ctx, os.Getenv("WILCO_LEDGER"), dedup.Options{Logger: slog.Default()})
	if err != nil {
		return fmt.Errorf("WILCO_LEDGER: %w", err)
	}
	n, err := node.New(node.Config{
		Ledger:  ledger,
		KeyFile: os.Getenv("WILCO_KEY_FILE"),
		Listen:  strings.Fields(os.Getenv("WILCO_LISTEN")),
		Allow:   strings.Fields(os.Getenv("WILCO_ALLOW")),
	})
	if err != nil {
		return errors.Join(err, ledger.Close())
	}
	node.HandleJSON(n, "transfer", transfer, node.Transactional())
	if err := n.Start(ctx); err != nil {
		return errors.Join(err, n.Close())
	}
	fmt.Println(n.Addrs()[0])
	<-ctx.Done()
	return n.Shutdown(ctx)
}
