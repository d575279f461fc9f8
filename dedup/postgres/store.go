package postgres

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/protocol"
)

const (
	writers = 2 // so that one batch runs while another commits
	readers = 1
	// sharedConns also leaves some for tidying, audits and cancels.
	sharedConns = writers + readers + 3
)

// store is one replica's view of the ledger.
type store struct {
	*config
	replica int64
	log     *slog.Logger

	// The heartbeat and the handlers have their own connections, so that
	// neither waits for the rest.
	pool, handlers *pgxpool.Pool
	heart          heart

	swaps *batcher[*swap]
	reads *batcher[*read]
	runs  runs
	view  atomic.Pointer[view]
	// suspect asks for an audit at the next heartbeat.
	suspect atomic.Bool
	audits  chan struct{}
	// redial asks the heartbeat to connect anew, and to see which ledger it finds.
	redial      atomic.Bool
	leaseSafeAt atomic.Pointer[time.Time] // see isolated
	onRenewal   atomic.Pointer[func()]

	life    context.Context // ends at Close
	end     context.CancelCauseFunc
	workers sync.WaitGroup
}

// Open joins the ledger at url as a replica, and creates its schema if need be.
// url is anything that pgx accepts, and of several hosts in it the one that
// takes writes is used. It may have these parameters too:
//
//   - wilco_schema names the schema. Each group of replicas needs its own. With
//     none, an existing ledger in the schema wilco is opened, and none is created.
//   - wilco_lease is how long a replica may be silent before its runs are
//     interrupted: 4s.
//   - pool_max_conns is how many transactional handlers may run at once: 16.
//     The ledger itself uses up to 7 more connections.
//
// Quotas are checked against counts that are up to an eighth of a lease old.
func Open(ctx context.Context, url string, options dedup.Options) (*dedup.Ledger, error) {
	c, err := parseConfig(url)
	if err != nil {
		return nil, err
	}
	s := &store{config: c, replica: rand.Int64(), audits: make(chan struct{}, 1)} //nolint:gosec // unique, not secret
	s.log = cmp.Or(options.Logger, slog.New(slog.DiscardHandler)).With("ledger", c.String())
	s.life, s.end = context.WithCancelCause(context.WithoutCancel(ctx))
	if err := s.connect(ctx); err != nil {
		s.end(err)
		s.disconnect()
		return nil, fmt.Errorf("cannot open %v: %w", c, err)
	}
	if !c.named {
		s.log.Warn("the ledger's URL has no wilco_schema; add wilco_schema=wilco, and make sure that no other agent uses that schema")
	}
	s.swaps = startBatcher(s.life, &s.workers, writers, s.swapBatch)
	s.reads = startBatcher(s.life, &s.workers, readers, s.readBatch)
	s.workers.Go(s.keepBeating)
	s.workers.Go(s.watchLease)
	s.workers.Go(s.keepAuditing)
	return dedup.New(s, options), nil
}

func (s *store) connect(ctx context.Context) (err error) {
	s.pool, err = s.newPool(sharedConns, readCommitted)
	if err != nil {
		return err
	}
	s.handlers, err = s.newPool(s.config.pool.MaxConns)
	if err != nil {
		return err
	}
	s.suspect.Store(true)
	return s.beat(ctx)
}

// disconnect does not wait for ever for a handler that keeps its transaction.
func (s *store) disconnect() {
	s.heart.close()
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		for _, pool := range []*pgxpool.Pool{s.pool, s.handlers} {
			if pool != nil {
				pool.Close()
			}
		}
	}()
	select {
	case <-closed:
	case <-time.After(statementTimeout):
		s.log.Warn("closed the ledger with a connection still in use")
	}
}

// Close hands over at once, where a crash would leave that to the lease.
func (s *store) Close() error {
	s.end(dedup.ErrClosed)
	s.workers.Wait()
	defer s.disconnect()
	s.runs.loseAll()
	if err := s.leave(); err != nil {
		s.log.Warn("cannot leave the ledger; the lease will lapse instead", "error", err)
	}
	return nil
}

func (s *store) leave() error {
	ctx, cancel := context.WithTimeout(context.Background(), statementTimeout)
	defer cancel()
	if err := s.audit(ctx); err != nil {
		return err
	}
	if s.heart.conn == nil { // Close cut a heartbeat short
		if err := s.dialHeart(ctx); err != nil {
			return err
		}
	}
	if _, err := s.heart.conn.Exec(ctx, s.sql(`delete from wilco.replicas where id = $1`), s.replica); err != nil {
		return err
	}
	s.pool.Reset()
	_, err := s.heart.conn.Exec(ctx, s.sql(cutOffSQL), s.namePrefix())
	return err
}

func (s *store) ID() protocol.ID { return s.view.Load().id }

func (s *store) Former() []protocol.ID { return s.view.Load().former }

func (s *store) OnRenewal(f func()) { s.onRenewal.Store(&f) }

func (s *store) Stats() dedup.Stats { return s.view.Load().usage.Total() }

// bound limits ctx to d, and to the life of the store.
func (s *store) bound(ctx context.Context, d time.Duration) (context.Context, func()) {
	ctx, cancel := context.WithTimeout(ctx, d)
	stop := context.AfterFunc(s.life, cancel)
	return ctx, func() { stop(); cancel() }
}

// explain names the ledger in an error of the database's.
func (s *store) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%v: %w", s.config, cmp.Or(context.Cause(s.life), err))
}

func (s *store) Stop(ctx context.Context, running *dedup.Record, reason string) error {
	ctx, cancel := s.bound(ctx, statementTimeout)
	defer cancel()
	return s.explain(s.exec(ctx, `update wilco.records set cancel = $4
		where id = $1 and caller = $2 and fence = $3 and state = 1 and cancel is null`,
		running.ID[:], running.Caller, column(running.Fence), append([]byte{}, reason...)))
}

func (s *store) Due(ctx context.Context, limit int) ([]dedup.Key, error) {
	ctx, cancel := s.bound(ctx, statementTimeout)
	defer cancel()
	keys, err := query(ctx, s, func(row pgx.CollectableRow) (dedup.Key, error) { return scanKey(row) },
		`select id, caller from wilco.records where expires <= (select clock from wilco.ledger) order by expires limit $1`, limit)
	return keys, s.explain(err)
}

func (s *store) Unfinished(ctx context.Context) ([]dedup.Record, error) {
	ctx, cancel := s.bound(ctx, statementTimeout)
	defer cancel()
	records, err := query(ctx, s, scanRecord, `select id, caller, record from wilco.records where state in (1, 4)`)
	return records, s.explain(err)
}

// scanKey reads a row that begins with id and caller.
func scanKey(row pgx.CollectableRow, rest ...any) (key dedup.Key, err error) {
	var id []byte
	if err = row.Scan(append([]any{&id, &key.Caller}, rest...)...); err == nil {
		err = key.ID.UnmarshalBinary(id)
	}
	return key, err
}

func scanRecord(row pgx.CollectableRow) (dedup.Record, error) {
	var data []byte
	key, err := scanKey(row, &data)
	if err != nil {
		return dedup.Record{}, err
	}
	rec, err := dedup.Decode(key, data)
	if err != nil {
		return dedup.Record{}, err
	}
	return *rec, nil
}

// column is a fence as PostgreSQL holds it.
func column(fence uint64) int64 { return int64(fence) } //nolint:gosec // the same bits
