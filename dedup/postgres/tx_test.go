//go:build all

package postgres_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/dedup/deduptest"
	"github.com/wilco-p2p/wilco/dedup/postgres"
	"github.com/wilco-p2p/wilco/protocol"
)

// bank has one account, and one request that pays 1 into it.
type bank struct {
	*group
	req *dedup.Request
}

func newBank(t *testing.T) *bank {
	t.Parallel()
	b := &bank{newGroup(t, server), deduptest.NewRequest(protocol.KindKey)}
	b.req.Transactional = true
	b.exec(`create schema ` + b.schema + `; create table account as select 0 as balance`)
	return b
}

// pay runs the handler, and leaves its transaction open.
func (b *bank) pay(l *deduptest.Ledger) (dedup.Claim, *dedup.Tx, context.Context) {
	b.t.Helper()
	claim := l.Start(b.req)
	tx, err := l.Begin(b.t.Context(), claim)
	deduptest.Check(b.t, err)
	b.t.Cleanup(tx.Rollback)
	ctx := tx.Context(b.t.Context())
	_, err = postgres.Tx(ctx).Exec(ctx, `update `+b.schema+`.account set balance = balance + 1`)
	deduptest.Check(b.t, err)
	return claim, tx, ctx
}

func (b *bank) holds(want int) {
	b.t.Helper()
	var balance int
	deduptest.Check(b.t, b.connect().QueryRow(b.t.Context(), `select balance from account`).Scan(&balance))
	deduptest.Equal(b.t, balance, want)
}

func TestAHandlersWritesCommitWithItsResultAndNotBefore(t *testing.T) {
	b := newBank(t)
	l := b.join()
	_, tx, ctx := b.pay(l)
	if postgres.Tx(ctx).Commit(ctx) == nil || postgres.Tx(t.Context()) != nil || !l.CanTransact() {
		t.Fatal("the transaction is not the ledger's alone to end")
	}
	b.holds(0)
	deduptest.Check(t, tx.Commit(t.Context(), deduptest.Reply("paid")))
	b.holds(1)
	deduptest.Equal(t, l.Duplicate(b.req, dedup.Done).Answer(), deduptest.Reply("paid"))
	l.AwaitStats(1, 0)

	_, err := l.Begin(t.Context(), l.Start(deduptest.NewRequest(protocol.KindKey)))
	deduptest.Fails(t, err, errors.ErrUnsupported)
}

func TestATransactionThatCannotCommitKeepsItsClaim(t *testing.T) {
	b := newBank(t)
	l := b.join()
	b.exec(`create table refs (n int unique deferrable initially deferred)`)
	for _, sql := range []string{`select 1/0`, `insert into ` + b.schema + `.refs values (1), (1)`} {
		claim, tx, ctx := b.pay(l)
		_, _ = postgres.Tx(ctx).Exec(ctx, sql)
		deduptest.Fails(t, tx.Commit(t.Context(), deduptest.Reply("paid")), dedup.ErrRolledBack)
		deduptest.Check(t, l.Release(t.Context(), claim))
	}
	b.holds(0)
}

func TestAPausedReplicasTransactionIsRunAgainAndAppliedOnce(t *testing.T) {
	b := newBank(t)
	paused, path := b.joinByProxy()
	other := b.join()
	_, stuck, _ := b.pay(paused)

	path.pause()
	other.Await(b.req, dedup.Interrupted)
	claim, tx, _ := b.pay(other) // needs the row that the paused one had locked
	deduptest.Equal(t, claim.Again, true)
	deduptest.Check(t, tx.Commit(t.Context(), deduptest.Reply("paid")))

	path.resume()
	if stuck.Commit(t.Context(), deduptest.Reply("paid twice")) == nil {
		t.Error("the paused replica committed")
	}
	b.holds(1)
	deduptest.Equal(t, other.Duplicate(b.req, dedup.Done).Answer(), deduptest.Reply("paid"))
}

func TestATransactionWhoseRecordWasTakenOverRollsBack(t *testing.T) {
	b := newBank(t)
	_, tx, _ := b.pay(b.join())
	b.exec(`update records set fence = 2`)
	deduptest.Fails(t, tx.Commit(t.Context(), deduptest.Reply("paid")), dedup.ErrLost)
	b.holds(0)
}

func TestACommitWhoseAnswerIsLostIsFoundOut(t *testing.T) {
	b := newBank(t)
	l, path := b.joinByProxy()
	_, tx, _ := b.pay(l)
	path.cutAt("Q\x00\x00\x00\x0bcommit")()
	deduptest.Check(t, tx.Commit(t.Context(), deduptest.Reply("paid")))
	deduptest.Equal(t, path.trap.Load(), nil)
	b.holds(1)
}

func TestOnlyTheDatabasesOwnFailuresAreTransient(t *testing.T) {
	b := newBank(t)
	l := b.join()
	exec := func(sql string) func(context.Context) error {
		return func(ctx context.Context) error {
			_, err := postgres.Tx(ctx).Exec(ctx, sql)
			return err
		}
	}
	hangUp := exec(`select pg_terminate_backend(pg_backend_pid())`)
	for name, c := range map[string]struct {
		handler   func(context.Context) error
		transient bool
	}{
		"a lost connection":         {hangUp, true},
		"one that is told in words": {func(ctx context.Context) error { return errors.New(hangUp(ctx).Error()) }, true},
		"one that is ignored":       {func(ctx context.Context) error { _ = hangUp(ctx); return nil }, true},
		"a deadlock":                {exec(`do $$ begin raise deadlock_detected; end $$`), true},
		"a bad statement":           {exec(`select 1/0`), false},
		"a bad one that is ignored": {func(ctx context.Context) error { _ = exec(`select 1/0`)(ctx); return nil }, false},
		"the handler's own error":   {func(context.Context) error { return errors.New("no funds") }, false},
		"its own timeout": {func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
			defer cancel()
			return exec(`select pg_sleep(2)`)(ctx)
		}, false},
		"rows left open": {func(ctx context.Context) error {
			_, err := postgres.Tx(ctx).Query(ctx, `select 1`)
			return err
		}, false},
	} {
		claim, tx, ctx := b.pay(l)
		err := c.handler(ctx)
		if err == nil {
			err = tx.Commit(t.Context(), deduptest.Reply("paid"))
		}
		if tx.Rollback(); err == nil || tx.Transient(err) != c.transient {
			t.Errorf("%s gave %v; want an error for which Transient is %v", name, err, c.transient)
		}
		deduptest.Check(t, l.Release(t.Context(), claim))
	}
	b.holds(0)
}
