//go:build all

package replicatest

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/dedup/deduptest"
	"github.com/wilco-p2p/wilco/dedup/postgres"
	"github.com/wilco-p2p/wilco/node"
)

// counter is a handler that replies with the number of times that it has run.
type counter struct{ atomic.Int64 }

func (c *counter) handle(context.Context, *node.Request) ([]byte, error) {
	return fmt.Append(nil, "receipt ", c.Add(1)), nil
}

func TestAStepIsReplayedWhenItsParentMovesToAnotherReplica(t *testing.T) {
	a := newAgent(t)
	var charges counter
	bank := start(t, node.Config{}, func(n *node.Node) { n.Handle("charge", charges.handle) })
	first := make(chan *node.Node, 1)
	a.start(func(n *node.Node) {
		deduptest.Check(t, bank.Allow(n.ID()))
		n.Handle("order", func(ctx context.Context, req *node.Request) ([]byte, error) {
			if err := insertOrder(ctx); err != nil {
				return nil, err
			}
			receipt, err := n.Call(ctx, bank.Addrs()[0], "charge", nil, node.Step("pay"))
			if !req.Again {
				first <- n
				<-ctx.Done()
				return nil, ctx.Err()
			}
			return receipt, err
		}, node.Transactional())
	})
	go func() { _ = (<-first).Close() }()

	reply, err := a.order("shop", node.Key("17"))
	deduptest.Check(t, err)
	deduptest.Equal(t, reply, "receipt 1")
	deduptest.Equal(t, charges.Load(), 1)
	deduptest.Equal(t, a.sql(`select n from orders`), "2") // the first run's was rolled back
}

func TestATransactionThatReturnsLateIsRolledBack(t *testing.T) {
	a := newAgent(t)
	wrote := make(chan struct{}, 2)
	a.start(func(n *node.Node) {
		n.Handle("order", func(ctx context.Context, _ *node.Request) ([]byte, error) {
			err := insertOrder(ctx)
			wrote <- struct{}{}
			<-ctx.Done()
			return []byte("too late"), err
		}, node.Transactional())
	})

	ctx, cancel := context.WithCancel(t.Context())
	go func() { <-wrote; cancel() }()
	if reply, err := a.customer.Call(ctx, "shop", "order", nil); err == nil {
		t.Fatalf("a cancelled call got %q", reply)
	}
	a.awaitIdle()

	_, err := a.order("shop", node.Key("17"), node.Timeout(3*time.Second))
	deduptest.Fails(t, err, node.ErrDeadline)
	<-wrote
	a.awaitIdle()
	_, err = a.order("shop", node.Key("17"))
	wantError(t, err, node.ErrDeadline, node.RanYes)
	deduptest.Equal(t, a.sql(`select count(*) from orders`), "0")
}

func TestAnotherReplicaReplaysAKeyOnlyToTheSameMetadata(t *testing.T) {
	a := newAgent(t)
	var orders counter
	a.start(func(n *node.Node) { n.Handle("order", orders.handle) })
	for _, replica := range a.replicas {
		reply, err := a.order(replica.Addrs()[0], node.Key("17"), node.Meta(map[string]string{"user": "ann"}))
		deduptest.Check(t, err)
		deduptest.Equal(t, reply, "receipt 1")
	}
	for _, replica := range a.replicas {
		_, err := a.order(replica.Addrs()[0], node.Key("17"), node.Meta(map[string]string{"user": "bob"}))
		deduptest.Fails(t, err, node.ErrConflict)
	}
	deduptest.Equal(t, orders.Load(), 1)
}

// held is a handler that waits, each time that it starts, to be let go or stopped.
type held struct {
	counter
	started, proceed chan struct{}
}

func newHeld() *held { return &held{started: make(chan struct{}, 8), proceed: make(chan struct{})} }

func (h *held) handle(ctx context.Context, req *node.Request) ([]byte, error) {
	receipt, _ := h.counter.handle(ctx, req)
	h.started <- struct{}{}
	select {
	case <-h.proceed:
		return receipt, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

type result struct {
	reply string
	err   error
}

func (a *agent) orderAside(options ...node.CallOption) <-chan result {
	done := make(chan result, 1)
	go func() {
		reply, err := a.order("shop", options...)
		done <- result{reply, err}
	}()
	return done
}

// awaitRenewal waits until the customer has linked to each replica under the new ID.
func (a *agent) awaitRenewal() {
	a.t.Helper()
	for i, replica := range a.replicas {
		deduptest.Eventually(a.t, "the replica serves under a new ID", func() bool {
			renewed := len(a.ledgers[i].Former()) == 1
			_, err := a.customer.Call(a.t.Context(), replica.Addrs()[0], "probe", nil)
			return renewed && err == nil
		})
	}
}

func TestACallSurvivesARenewalThatKeptItsRecord(t *testing.T) {
	a, orders := newAgent(t), newHeld()
	a.start(func(n *node.Node) { n.Handle("order", orders.handle) })
	done := a.orderAside()
	<-orders.started

	_, err := postgres.Renew(t.Context(), a.url())
	deduptest.Check(t, err)
	a.awaitRenewal()
	close(orders.proceed)
	deduptest.Equal(t, <-done, result{reply: "receipt 1"})
}

func TestACallWhoseRecordARestoreLostDoesNotRunAgain(t *testing.T) {
	a, orders := newAgent(t), newHeld()
	a.start(func(n *node.Node) { n.Handle("order", orders.handle) })
	dump, err := server.Run("", "pg_dump", "--clean", "--schema="+a.schema)
	deduptest.Check(t, err)
	done := a.orderAside(node.Key("17"))
	<-orders.started

	a.sql(dump)
	wantError(t, (<-done).err, node.ErrLedgerChanged, node.RanUnknown)
	a.awaitRenewal()
	close(orders.proceed)
	reply, err := a.order("shop", node.Key("18"))
	deduptest.Check(t, err)
	deduptest.Equal(t, reply, "receipt 2")
}
