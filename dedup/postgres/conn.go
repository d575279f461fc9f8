package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// settingsSQL goes before a batch, and lasts for its transaction. A commit must
// reach the disk, and any synchronous standby, whatever the server's default,
// and we must get the warning if it does not. A plan made while the table was
// small must not outlive that. And a replica that stops between a write and its
// commit must not hold the rows for long.
const settingsSQL = `select
	set_config('synchronous_commit', case when current_setting('synchronous_commit') in ('off', 'local')
		then 'on' else current_setting('synchronous_commit') end, true),
	set_config('client_min_messages', 'warning', true),
	set_config('plan_cache_mode', 'force_custom_plan', true),
	set_config('enable_seqscan', 'off', true),
	set_config('jit', 'off', true),
	set_config('idle_in_transaction_session_timeout', '5s', true)`

// unsent is an error that came before anything was sent to the database.
type unsent struct{ error }

func (u unsent) Unwrap() error { return u.error }

// dial opens a connection that belongs to no pool, and that is never cut off.
func (c *config) dial(ctx context.Context) (*pgx.Conn, error) {
	settings := c.pool.ConnConfig.Copy()
	settings.RuntimeParams["application_name"] = "wilco heartbeat"
	c.preferPrimary(settings)
	conn, err := pgx.ConnectConfig(ctx, settings)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	if err := readCommitted(ctx, conn); err != nil {
		hangUp(conn)
		return nil, err
	}
	c.primary.Store(new(conn.PgConn().ConnectionInfo()))
	return conn, nil
}

// preferPrimary puts first the host that dial last reached. Otherwise each new
// connection would wait out its timeout on a dead host that comes earlier in the URL.
func (c *config) preferPrimary(conn *pgx.ConnConfig) {
	primary := c.primary.Load()
	if primary == nil {
		return
	}
	hosts := append([]*pgconn.FallbackConfig{{Host: conn.Host, Port: conn.Port, TLSConfig: conn.TLSConfig}}, conn.Fallbacks...)
	i := max(0, slices.IndexFunc(hosts, func(h *pgconn.FallbackConfig) bool { return h.Host == primary.Host && h.Port == primary.Port }))
	conn.Host, conn.Port, conn.TLSConfig = hosts[i].Host, hosts[i].Port, hosts[i].TLSConfig
	conn.Fallbacks = slices.Concat(hosts[i+1:], hosts[:i])
}

func hangUp(conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), statementTimeout)
	defer cancel()
	_ = conn.Close(ctx) // the socket is closed either way
}

// newPool connects only when it is used, and only to the ledger that the
// heartbeat has found.
func (s *store) newPool(size int32, setUp ...func(context.Context, *pgx.Conn) error) (*pgxpool.Pool, error) {
	pool := s.config.pool.Copy()
	pool.MaxConns, pool.MinConns, pool.MinIdleConns = size, 0, 0
	pool.BeforeConnect = func(_ context.Context, conn *pgx.ConnConfig) error {
		conn.RuntimeParams["application_name"] = fmt.Sprint(s.namePrefix(), s.replica)
		s.preferPrimary(conn)
		return nil
	}
	setUp = append(setUp, s.checkServer)
	pool.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		ctx, cancel := context.WithTimeout(ctx, statementTimeout)
		defer cancel()
		for _, step := range setUp {
			if err := step(ctx, conn); err != nil {
				return err
			}
		}
		return nil
	}
	return pgxpool.NewWithConfig(context.Background(), pool)
}

// namePrefix, and a replica's number, name that replica's connections.
func (s *store) namePrefix() string { return fmt.Sprintf("wilco %v ", s.ID()) }

// readCommitted overrides the database's default, under which a swap that lost
// a race might fail its whole batch.
func readCommitted(ctx context.Context, conn *pgx.Conn) error {
	_, err := conn.Exec(ctx, `set default_transaction_isolation = 'read committed'`)
	return err
}

// release returns conn to its pool. A broken connection leaves the pool at once,
// because pgx would keep its place for the 15 s that it waits for a silent server.
func release(conn *pgxpool.Conn) {
	if conn.Conn().IsClosed() {
		conn.Hijack()
	}
	conn.Release()
}

// resetPools drops every pooled connection, each as soon as it is idle.
func (s *store) resetPools() {
	s.pool.Reset()
	s.handlers.Reset()
}

// newBatch starts a batch that fails unless the ledger is still the one that in names.
func (c *config) newBatch(in *incarnation) *pgx.Batch {
	b := new(pgx.Batch)
	b.Queue(c.sql(assertVersionSQL), in.version)
	b.Queue(settingsSQL)
	return b
}

// transact runs the statements that fill queues, in one round trip and one
// transaction. If it succeeds, any synchronous standby has what they wrote.
func (s *store) transact(ctx context.Context, fill func(*pgx.Batch)) error {
	b := s.newBatch(s.view.Load().incarnation)
	fill(b)
	conn, err := s.pool.Acquire(ctx)
	if err != nil {
		return unsent{err}
	}
	defer release(conn)
	if err = conn.SendBatch(ctx, b).Close(); err == nil {
		err = checkReplicated(conn.Conn())
	}
	if err != nil {
		// After a restart or a failover each of the others would fail a batch of its own.
		s.pool.Reset()
	}
	return explainAssertion(err)
}

// exec is transact for one statement whose rows do not matter.
func (s *store) exec(ctx context.Context, sql string, args ...any) error {
	return s.transact(ctx, func(b *pgx.Batch) { b.Queue(s.sql(sql), args...) })
}

// query is transact for one statement, whose rows it returns.
func query[T any](ctx context.Context, s *store, scan pgx.RowToFunc[T], sql string, args ...any) (found []T, err error) {
	err = s.transact(ctx, func(b *pgx.Batch) { collect(b.Queue(s.sql(sql), args...), scan, &found) })
	return found, err
}

// collect has the rows of q stored in into.
func collect[T any](q *pgx.QueuedQuery, scan pgx.RowToFunc[T], into *[]T) {
	q.Query(func(rows pgx.Rows) (err error) {
		*into, err = pgx.CollectRows(rows, scan)
		return err
	})
}

// The SQLSTATEs that we tell apart.
const (
	featureNotSupported  = "0A000"
	divisionByZero       = "22012"
	readOnly             = "25006" // as on a primary that has been demoted
	serializationFailure = "40001"
	deadlockDetected     = "40P01"
	classOutOfResources  = "53"
	notInRequiredState   = "55000"
	cannotConnectNow     = "57P03" // starting up, or shutting down
)

// sqlState is the code of the server's error in err, if there is one.
func sqlState(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}
