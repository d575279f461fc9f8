package postgres

import (
	"context"
	"errors"
	"sync"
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
// The tick locks the ledger's row, so heartbeats take turns.
const (
	// localSQL keeps leases alive while a synchronous standby is away. Nobody is
	// answered from what a heartbeat writes, so a failover may lose it.
	localSQL = `select set_config('synchronous_commit', 'local', true)`
	tickSQL  = `update wilco.ledger set ticked = clock_timestamp(),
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
	usageSQL   = `select caller, records, bytes, interrupted from wilco.growth`
	cancelsSQL = `select fence, cancel from wilco.records where owner = $1 and cancel is not null`
)

// heart is the heartbeat's connection, and the ledger to which that leads.
type heart struct {
	conn *pgx.Conn // nil after an error
	*incarnation
}

func (h *heart) close() {
	if h.conn != nil {
		hangUp(h.conn)
		h.conn = nil
	}
}

// view is what the last heartbeat learned. Only its room changes.
type view struct {
	*incarnation
	clock dedup.Instant
	asked time.Time
	usage dedup.Usage
	room  sync.Map // see forecastRoom
}

// now runs ahead of the database's clock, if anything, so records made by it
// last no less than they should. Expiry is by the database's own.
func (v *view) now() dedup.Instant { return v.clock.Add(time.Since(v.asked)) }

// heartbeatResult is the answer to a heartbeat.
type heartbeatResult struct {
	view
	foundID []byte
	leased  bool // the lease had not lapsed
	evicted bool // this heartbeat evicted another replica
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
		if errors.Is(err, errRenewing) {
			err = s.beat(s.life)
		}
		if err != nil && !down && s.life.Err() == nil {
			s.log.Warn("cannot reach the ledger; refusing new work until it is back", "error", err)
			s.resetPools()
		} else if err == nil && down {
			s.log.Info("the ledger is back")
			s.resetPools()
			s.suspect.Store(true)
		}
		down = err != nil
	}
}

// beat renews the lease, and acts on what the database has to say. After any
// error it connects anew, because the server may no longer be the primary.
func (s *store) beat(ctx context.Context) error {
	if s.redial.Swap(false) {
		s.heart.close()
	}
	if s.heart.conn == nil {
		if err := s.dialHeart(ctx); err != nil {
			return err
		}
	}
	// There must be time for another try, on a new connection, within the lease.
	limit := s.lease / 2
	if s.view.Load() == nil {
		limit = statementTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	p := &heartbeatResult{view: view{incarnation: s.heart.incarnation, asked: time.Now()}, cancels: map[uint64]string{}}
	err := explainAssertion(s.heart.conn.SendBatch(ctx, s.heartbeat(p)).Close())
	if err == nil && string(p.foundID) != string(p.id[:]) {
		err = errRenewing
	}
	if err != nil {
		s.heart.close()
		return err
	}
	s.accept(p)
	return nil
}

// dialHeart connects the heartbeat, and sets up or renews the ledger that it finds.
func (s *store) dialHeart(ctx context.Context) (err error) {
	conn, err := s.dial(ctx)
	if err != nil {
		if saysDown(err) {
			s.noteLeaseSafe()
		}
		return err
	}
	known := s.view.Load()
	if known != nil {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, statementTimeout)
		defer cancel()
	}
	found, err := s.setUp(ctx, conn, known)
	if err != nil {
		hangUp(conn)
		return err
	}
	if err := s.addReplicaIdentity(ctx, conn); err != nil {
		s.log.Warn("cannot give the table growth a replica identity, which a publication of it needs; the next start tries again", "error", err)
	}
	// A heartbeat can fail for all replicas alike, as behind a lock on a table.
	var leased bool
	err = conn.QueryRow(ctx, s.sql(`select exists (select from wilco.replicas where id = $1)`), s.replica).Scan(&leased)
	if err == nil && leased {
		s.noteLeaseSafe()
	}
	s.heart = heart{conn, found}
	return nil
}

// accept acts on a heartbeat's answer.
func (s *store) accept(p *heartbeatResult) {
	s.leaseSafeAt.Store(&p.asked)
	old := s.view.Swap(&p.view)
	if old == nil {
		return
	}
	if old.id != p.id {
		s.log.Warn("the ledger has a new ID, because it was restored, failed over or renewed", "old", old.id, "new", p.id)
		s.resetPools()
		s.suspect.Store(true)
		if f := s.onRenewal.Load(); f != nil {
			(*f)()
		}
	}
	if !p.leased {
		s.log.Warn("this replica has lost its lease, so its runs are interrupted", "lease", s.lease)
		s.runs.loseAll()
		s.resetPools()
	}
	if p.evicted || !p.leased {
		s.suspect.Store(true)
	}
	for fence, reason := range p.cancels {
		s.runs.cancel(fence, &protocol.Fault{Code: protocol.Cancelled, Ran: protocol.RanYes, Message: reason})
	}
}

// heartbeat is the batch that fills p.
func (s *store) heartbeat(p *heartbeatResult) *pgx.Batch {
	b := s.newBatch(p.incarnation)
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
	b.Queue(localSQL)
	each(b.Queue(s.sql(tickSQL), int64(s.lease/ticksPerLease)), func() {}, &p.clock, &p.foundID)
	each(b.Queue(s.sql(renewSQL), s.replica, int64(s.lease), p.id[:]), func() {}, &p.leased)
	each(b.Queue(s.sql(evictSQL)), func() {}, &p.evicted)
	b.Queue(s.sql(foldSQL))
	each(b.Queue(s.sql(usageSQL)), func() { p.usage.Add(caller, used) }, &caller, &used.Records, &used.Bytes, &used.Interrupted)
	each(b.Queue(s.sql(cancelsSQL), s.replica), func() { p.cancels[uint64(fence)] = string(reason) }, &fence, &reason) //nolint:gosec // the same bits
	return b
}
