package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/wilco-p2p/wilco/dedup"
)

// Tx returns the transaction that will record the result of the handler whose
// context this is, or nil if that handler is not transactional. Writes made in
// it take effect exactly once; anything else that the handler does may be
// repeated. Its Commit and Rollback refuse: return a reply, or an error.
func Tx(ctx context.Context) pgx.Tx {
	tx, _ := ctx.Value(txKey{}).(pgx.Tx)
	return tx
}

type txKey struct{}

// lentTx is a transaction that its borrower cannot end.
type lentTx struct{ pgx.Tx }

var errNotYours = errors.New("a handler's transaction ends when the handler returns: with a reply it commits, with an error it rolls back")

func (lentTx) Commit(context.Context) error   { return errNotYours }
func (lentTx) Rollback(context.Context) error { return errNotYours }

var errRowsOpen = errors.New("the handler returned without closing the rows of a query")

type transaction struct {
	store *store
	conn  *pgxpool.Conn
	tx    pgx.Tx
	// ended means that the connection is back in its pool, and broken that it had failed.
	ended, broken bool
}

func (s *store) Begin(ctx context.Context) (dedup.StoreTx, error) {
	conn, err := s.handlers.Acquire(ctx)
	if err != nil {
		return nil, s.explain(err)
	}
	ctx, cancel := s.bound(ctx, statementTimeout)
	defer cancel()
	tx, err := conn.Begin(ctx)
	if err != nil {
		release(conn)
		s.handlers.Reset()
		return nil, s.explain(err)
	}
	return &transaction{store: s, conn: conn, tx: tx}, nil
}

func (t *transaction) Context(parent context.Context) context.Context {
	return context.WithValue(parent, txKey{}, lentTx{t.tx})
}

func (t *transaction) Rollback() {
	if t.ended {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), statementTimeout)
	defer cancel()
	busy := t.busy()
	// If it fails the connection is closed, which does the same.
	t.broken = t.tx.Rollback(ctx) != nil && !busy
	t.end()
}

func (t *transaction) end() {
	t.ended = true
	release(t.conn)
}

// send does not assert the ledger's version, as other batches do, because a
// result is right in any ledger that still has its claim.
func (t *transaction) send(ctx context.Context, fill func(*pgx.Batch)) error {
	b := new(pgx.Batch)
	b.Queue(settingsSQL)
	fill(b)
	return t.tx.SendBatch(ctx, b).Close()
}

func (t *transaction) busy() bool { return t.tx.Conn().PgConn().IsBusy() }

func (t *transaction) Transient(err error) bool {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && e.SeverityUnlocalized == "ERROR" {
		return e.Code == serializationFailure || e.Code == deadlockDetected || e.Code == readOnly ||
			strings.HasPrefix(e.Code, classOutOfResources)
	}
	if errors.Is(err, dedup.ErrRolledBack) {
		return !errors.Is(err, errRowsOpen)
	}
	// A query that outlasts a timeout of the handler's own breaks the connection too.
	return t.broken && !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, context.Canceled)
}

func (t *transaction) Commit(ctx context.Context, c dedup.Change) error {
	s := t.store
	err := t.commit(ctx, &c)
	t.Rollback()
	if _, down := errors.AsType[outage](err); down {
		cause := err
		err = s.persist(ctx, func() error { return s.verdict(ctx, &c, cause) })
	}
	if errors.Is(err, dedup.ErrRolledBack) {
		s.runs.confirm(c.Fence())
	} else {
		s.ended(&c, err)
	}
	return err
}

func (t *transaction) commit(ctx context.Context, c *dedup.Change) error {
	s := t.store
	swaps, err := s.appendSwap(nil, c, s.runs.ending(c))
	if err != nil {
		return err
	}
	if t.busy() {
		return rolledBack(errRowsOpen)
	}
	if err := s.swapIn(ctx, t.send, swaps); err != nil {
		return rolledBack(s.explain(err)) // no commit was sent
	}
	if !swaps[0].made {
		return dedup.ErrLost
	}
	ctx, cancel := s.bound(ctx, statementTimeout)
	defer cancel()
	defer t.end()
	if err = t.tx.Commit(ctx); err == nil {
		err = checkReplicated(t.conn.Conn())
	}
	if err != nil {
		return outage{s.explain(err)}
	}
	return nil
}

// verdict finds out what became of a commit that failed with cause. Its
// transaction had locked the record, so this waits for that to end either way.
func (s *store) verdict(ctx context.Context, c *dedup.Change, cause error) error {
	ctx, cancel := s.bound(ctx, statementTimeout)
	defer cancel()
	var states []dedup.State
	err := s.transact(ctx, func(b *pgx.Batch) {
		collect(b.Queue(s.sql(`select state from wilco.records where id = $1 and caller = $2 and fence = $3 for share`),
			c.ID[:], c.Caller, column(c.Fence())), pgx.RowTo[dedup.State], &states)
		b.Queue(s.sql(barrierSQL))
	})
	switch {
	case err != nil:
		return outage{s.explain(err)}
	case slices.Contains(states, dedup.Done), slices.Contains(states, dedup.Buried):
		return nil
	case slices.Contains(states, dedup.Running):
		return rolledBack(errors.Unwrap(cause))
	}
	return dedup.ErrLost
}

func rolledBack(cause error) error { return fmt.Errorf("%w: %w", dedup.ErrRolledBack, cause) }
