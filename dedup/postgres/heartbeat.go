package postgres

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/protocol"
)

const (
	beatsPerLease = 8
	// The clock moves by at most this share of a lease at a time.
	ticksPerLease = 4
	// beatsPerAudit spaces the audits that nothing asked for.
	beatsPerAudit = 16
)

// One heartbeat is these statements, in one round trip and one transaction.
// The first locks the ledger's row, so heartbeats take turns.
const (
	tickSQL = `update wilco.ledger set ticked = clock_timestamp(),
		clock = clock + least(greatest(extract(epoch from clock_timestamp() - ticked) * 1e9, 0), $1::bigint)::bigint
		returning clock, id`
	renewSQL = `with old as (select from wilco.replicas where id = $1)
		insert into wilco.replicas select $1, clock + $2 from wilco.ledger where id = $3
		on conflict (id) do update set lease = excluded.lease
		returning exists (table old)`
	evictSQL = `delete from wilco.replicas where lease < (select clock from wilco.ledger) returning true`
	foldSQL  = `with parts as (
			delete from wilco.growth where caller in (select caller from wilco.growth group by caller having count(*) > 1)
			returning *)
		insert into wilco.growth select caller, sum(records), sum(bytes), sum(interrupted) from parts
		group by caller having sum(records) <> 0`
	tallySQL   = `select caller, records, bytes, interrupted from wilco.growth`
	cancelsSQL = `select fence, cancel from wilco.records where owner = $1 and cancel is not null`
)

var errReplaced = errors.New("it has a new ID, so it was restored or replaced; restart this replica")

// view is what the last heartbeat learned. It is immutable.
type view struct {
	clock dedup.Instant
	asked time.Time
	tally dedup.Tally
}

// now runs ahead of the database's clock, if anything, so records made by it
// last no less than they should. Expiry is by the database's own.
func (v *view) now() dedup.Instant { return v.clock.Add(time.Since(v.asked)) }

// pulse is the answer to a heartbeat.
type pulse struct {
	view
	id      []byte
	leased  bool // still, and not just anew
	evicted bool // some other replica
	cancels map[uint64]string
}

func (s *store) keepBeating() {
	ticker := time.NewTicker(s.lease / beatsPerLease)
	defer ticker.Stop()
	for n, down := 0, false; ; n++ {
		if !down && (s.suspect.Swap(false) || s.runs.inDoubt() || n%beatsPerAudit == 0) {
			select {
			case s.audits <- struct{}{}:
			default:
			}
		}
		select {
		case <-ticker.C:
		case <-s.life.Done():
			return
		}
		err := s.beat(s.life)
		if err != nil && !down && s.life.Err() == nil {
			s.log.Warn("cannot reach the ledger; refusing new work until it is back", "error", err)
		} else if err == nil && down {
			s.log.Info("the ledger is back")
			s.pool.Reset()
			s.handlers.Reset()
			s.suspect.Store(true)
		}
		down = err != nil
	}
}

// beat renews the lease, and acts on what the database has to say.
func (s *store) beat(ctx context.Context) error {
	// There must be time for another try, on a new connection, within the lease.
	limit, first := s.lease/2, s.view.Load() == nil
	if first {
		limit = patience
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	p := &pulse{view: view{asked: time.Now()}, cancels: map[uint64]string{}}
	if err := s.heart.SendBatch(ctx, s.heartbeat(p)).Close(); err != nil {
		return err
	}
	if string(p.id) != string(s.id[:]) {
		s.log.Error("cannot use the ledger", "error", errReplaced)
		s.end(errReplaced)
		s.runs.loseAll()
		return errReplaced
	}
	s.view.Store(&p.view)
	if !p.leased && !first {
		s.log.Warn("this replica was silent for longer than its lease, so its runs are interrupted", "lease", s.lease)
		s.runs.loseAll()
		s.pool.Reset()
		s.handlers.Reset()
	}
	if p.evicted || !p.leased {
		s.suspect.Store(true)
	}
	for fence, reason := range p.cancels {
		s.runs.cancel(fence, &protocol.Fault{Code: protocol.Cancelled, Ran: protocol.RanYes, Message: reason})
	}
	return nil
}

// heartbeat is the batch that fills p.
func (s *store) heartbeat(p *pulse) *pgx.Batch {
	b := new(pgx.Batch)
	each := func(q *pgx.QueuedQuery, f func(), scans ...any) {
		q.Query(func(rows pgx.Rows) error {
			_, err := pgx.ForEachRow(rows, scans, func() error { f(); return nil })
			return err
		})
	}
	var (
		caller string
		used   dedup.Stats
		fence  int64
		reason []byte
	)
	b.Queue(settingsSQL)
	each(b.Queue(s.sql(tickSQL), int64(s.lease/ticksPerLease)), func() {}, &p.clock, &p.id)
	each(b.Queue(s.sql(renewSQL), s.replica, int64(s.lease), s.id[:]), func() {}, &p.leased)
	each(b.Queue(s.sql(evictSQL)), func() {}, &p.evicted)
	b.Queue(s.sql(foldSQL))
	each(b.Queue(s.sql(tallySQL)), func() { p.tally.Add(caller, used) }, &caller, &used.Records, &used.Bytes, &used.Interrupted)
	each(b.Queue(s.sql(cancelsSQL), s.replica), func() { p.cancels[uint64(fence)] = string(reason) }, &fence, &reason) //nolint:gosec // the same bits
	return b
}
