//go:build all

// Package replicatest tests nodes that share a ledger in a real PostgreSQL, over
// real QUIC on loopback.
package replicatest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/dedup/deduptest"
	"github.com/wilco-p2p/wilco/dedup/postgres"
	"github.com/wilco-p2p/wilco/dedup/postgres/pgtest"
	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/protocol"
)

// server is shared by the tests, each of which has its own schema.
var server *pgtest.Server

func TestMain(m *testing.M) {
	var err error
	code := 1
	if server, err = pgtest.Launch(); err == nil {
		code = m.Run()
		err = server.Close()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// start runs a node on default settings until the test ends.
func start(t *testing.T, cfg node.Config, handle func(*node.Node)) *node.Node {
	t.Helper()
	cfg.Listen = []string{"127.0.0.1:0"}
	n, err := node.New(cfg)
	deduptest.Check(t, err)
	t.Cleanup(func() { _ = n.Close() })
	handle(n)
	deduptest.Check(t, n.Start(t.Context()))
	return n
}

// agent is two replicas with a table named orders, and a customer who knows them
// as the group "shop".
type agent struct {
	t        *testing.T
	schema   string
	ledgers  []*dedup.Ledger
	replicas []*node.Node
	customer *node.Node
}

func newAgent(t *testing.T) *agent {
	t.Parallel()
	a := &agent{t: t, schema: "s" + protocol.NewID().String()}
	a.sql(`create schema ` + a.schema + `; create table orders (n serial)`)
	return a
}

func (a *agent) url() string { return server.URL("wilco_schema="+a.schema, "search_path="+a.schema) }

func (a *agent) sql(statements string) string {
	a.t.Helper()
	rows, err := server.SQL("set search_path = " + a.schema + ";" + statements)
	deduptest.Check(a.t, err)
	return rows
}

func (a *agent) start(handle func(*node.Node)) {
	group := node.Group{SharedLedger: true}
	for range 2 {
		ledger, err := postgres.Open(a.t.Context(), a.url(), dedup.Options{})
		deduptest.Check(a.t, err)
		replica := start(a.t, node.Config{Ledger: ledger}, func(n *node.Node) {
			n.Handle("probe", func(context.Context, *node.Request) ([]byte, error) { return nil, nil })
			handle(n)
		})
		a.ledgers, a.replicas = append(a.ledgers, ledger), append(a.replicas, replica)
		group.Members = append(group.Members, replica.Addrs()[0])
	}
	a.customer = start(a.t, node.Config{Groups: map[string]node.Group{"shop": group}}, func(*node.Node) {})
	for _, replica := range a.replicas {
		deduptest.Check(a.t, replica.Allow(a.customer.ID()))
	}
}

// order calls a peer or the group, and returns the reply.
func (a *agent) order(to string, options ...node.CallOption) (string, error) {
	reply, err := a.customer.Call(a.t.Context(), to, "order", nil, options...)
	return string(reply), err
}

// awaitIdle waits until no record is running.
func (a *agent) awaitIdle() {
	a.t.Helper()
	deduptest.Eventually(a.t, "every run is recorded", func() bool { return a.sql(`select count(*) from records where state = 1`) == "0" })
}

// insertOrder is a transactional handler's own write.
func insertOrder(ctx context.Context) error {
	_, err := postgres.Tx(ctx).Exec(ctx, `insert into orders default values`)
	return err
}

func wantError(t *testing.T, err error, code error, ran node.Ran) {
	t.Helper()
	if e, ok := errors.AsType[*node.Error](err); !ok || !errors.Is(err, code) || e.Ran != ran {
		t.Fatalf("got %v; want %v, ran %v", err, code, ran)
	}
}
