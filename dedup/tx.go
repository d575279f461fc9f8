package dedup

import (
	"context"
	"errors"
	"fmt"
)

// TxStore is a store in whose transactions a handler can make its own writes.
type TxStore interface {
	Store
	Begin(ctx context.Context) (StoreTx, error)
}

// StoreTx is a transaction of a [TxStore]. See [Tx].
type StoreTx interface {
	Context(parent context.Context) context.Context
	// Commit applies a change that ends a run, and commits only if it holds.
	Commit(ctx context.Context, c Change) error
	Rollback()
	Transient(err error) bool
}

// Tx is a transaction that commits a handler's own writes together with its
// result, so that those writes take effect exactly once.
type Tx struct {
	ledger *Ledger
	claim  Claim
	tx     StoreTx
}

// CanTransact reports whether the ledger's store has transactions.
func (l *Ledger) CanTransact() bool {
	_, ok := l.store.(TxStore)
	return ok
}

// Begin starts the transaction of a Transactional claim. It waits, while ctx
// lives, for a connection. Whatever happens next, call Rollback.
func (l *Ledger) Begin(ctx context.Context, claim Claim) (*Tx, error) {
	store, ok := l.store.(TxStore)
	if !ok || !claim.transactional {
		return nil, fmt.Errorf("%w: a transaction needs a PostgreSQL ledger and a Transactional request", errors.ErrUnsupported)
	}
	tx, err := store.Begin(ctx)
	if err != nil {
		return nil, l.unlessClosed(err)
	}
	return &Tx{ledger: l, claim: claim, tx: tx}, nil
}

// Context returns the context for the handler, in which the store's package
// finds the transaction.
func (t *Tx) Context(parent context.Context) context.Context { return t.tx.Context(parent) }

// Commit is Finish, atomically with the handler's writes. If the answer to the
// commit is lost it finds out what happened, for as long as ctx lives.
//
// After [ErrRolledBack] nothing was written and the claim holds: Release it, or
// Finish it with a fault. After [ErrLost] the record is no longer this run's.
// After any other error either both were committed, or neither was and the
// record becomes Rerunnable.
func (t *Tx) Commit(ctx context.Context, outcome *Outcome) error {
	return t.ledger.unlessClosed(t.tx.Commit(ctx, Change{
		Key: t.claim.key, verb: verbFinish, options: &t.ledger.options,
		with: Record{Outcome: *outcome, Fence: t.claim.fence},
	}))
}

// Rollback discards the handler's writes and leaves the claim as it is. After
// Commit it does nothing.
func (t *Tx) Rollback() { t.tx.Rollback() }

// Transient reports whether err, which the handler or Commit returned, was the
// database's doing, as a lost connection or a deadlock is, so that another run
// may succeed. Ask once the transaction has ended.
func (t *Tx) Transient(err error) bool { return t.tx.Transient(err) }
