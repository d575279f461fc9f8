package postgres

import (
	"context"
	"slices"

	"github.com/wilco-p2p/wilco/dedup"
)

const (
	// cutOffSQL closes the connections of replicas without a lease. A paused
	// one's transactions would otherwise hold their locks until it woke.
	// A copy of the ledger in another database may have the same ID.
	cutOffSQL = `select pg_terminate_backend(pid) from pg_stat_activity
		where usename = current_user and datname = current_database() and starts_with(application_name, $1)
		and application_name not in (select $1 || id from wilco.replicas)`
	// claimsSQL lists this replica's claims, and those of replicas without a lease.
	claimsSQL = `select id, caller, record from wilco.records
		where state = 1 and (owner = $1 or owner not in (select id from wilco.replicas))`
)

func (s *store) keepAuditing() {
	for {
		select {
		case <-s.audits:
		case <-s.life.Done():
			return
		}
		if err := s.audit(s.life); err != nil {
			s.log.Debug("cannot audit the ledger's claims", "error", err)
			s.suspect.Store(true)
		}
	}
}

// audit squares the Running records with the runs that exist. A record without
// a run is taken back if its claim failed, and otherwise interrupted. A run
// without its record is told that it is lost.
func (s *store) audit(ctx context.Context) error {
	missing := s.runs.held() // before the query, so that each of these must be in its answer
	records, err := s.claims(ctx)
	if err != nil {
		return err
	}
	var swaps []*swap
	for i := range records {
		delete(missing, records[i].Fence)
		if swaps, err = s.appendRepair(swaps, &records[i]); err != nil {
			return err
		}
	}
	s.runs.lose(missing)
	for batch := range slices.Chunk(swaps, maxBatch) {
		if err := s.swapBatch(ctx, batch); err != nil {
			return err
		}
	}
	s.runs.audited()
	return nil
}

func (s *store) claims(ctx context.Context) ([]dedup.Record, error) {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	if err := s.exec(ctx, cutOffSQL, s.namePrefix()); err != nil {
		s.log.Debug("cannot close the connections of dead replicas", "error", err)
	}
	return query(ctx, s, scanRecord, claimsSQL, s.replica)
}

// appendRepair is safe even if the run has ended since running was read,
// because the swap then misses.
func (s *store) appendRepair(swaps []*swap, running *dedup.Record) ([]*swap, error) {
	if s.runs.has(running.Fence) {
		return swaps, nil
	}
	if replaced := s.runs.doubted(running); replaced != nil {
		w, err := newSwap(running, replaced)
		return append(swaps, w), err
	}
	return s.appendSwap(swaps, new(dedup.Orphan(running)), running)
}
