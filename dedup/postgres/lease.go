package postgres

import (
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/internal/errno"
)

// A replica that cannot reach the database cannot be told that it has lost its
// lease, so it stops its runs once a lease has passed without a renewal. The
// ledger's clock is no faster than ours, so that is before anyone takes over.
//
// The exception is a database that says that it is down, in which no lease ages.
// Runs that could not start again then carry on, so that an outage loses no work.
// Should that evidence mislead, nobody else starts those runs, whereas an idempotent
// or transactional one might run in two places. Those are always stopped.

// watchLease stops the runs whose claims may have been taken away.
func (s *store) watchLease() {
	for {
		wait := s.lease - time.Since(s.view.Load().asked)
		if wait <= 0 {
			wait = s.lease / beatsPerLease
			all := s.isolated()
			if n := s.runs.abandon(func(r *dedup.Record) bool { return all || r.Idempotent || r.Transactional }); n > 0 {
				s.log.Warn("stopped handlers, because this replica could not renew its lease", "handlers", n, "lease", s.lease)
			}
		}
		select {
		case <-time.After(wait):
		case <-s.life.Done():
			return
		}
	}
}

// noteLeaseSafe notes a sign that nobody has evicted this replica.
func (s *store) noteLeaseSafe() { s.leaseSafeAt.Store(new(time.Now())) }

// isolated reports whether there has been no such sign for a whole lease.
func (s *store) isolated() bool { return time.Since(*s.leaseSafeAt.Load()) >= s.lease }

// saysDown reports whether, in a failure to connect, every address answered that
// it has no primary. Silence says nothing: others may still get through.
func saysDown(err error) bool {
	for e := err; e != nil; e = errors.Unwrap(e) {
		if each, ok := e.(interface{ Unwrap() []error }); ok {
			return !slices.ContainsFunc(each.Unwrap(), func(err error) bool { return !saysDown(err) })
		}
	}
	return errno.ConnRefused(err) || sqlState(err) == cannotConnectNow ||
		errors.Is(err, pgconn.ErrReadOnlyConnection) || errors.Is(err, pgconn.ErrStandbyConnection)
}
