package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/protocol"
)

// incarnation is a ledger under one ID. It is immutable.
type incarnation struct {
	id      protocol.ID
	former  []protocol.ID // newest first
	server  string        // see describeServer
	version string        // see versionSQL
}

// finding is what a look at the schema shows. Its id is zero if there is no ledger.
type finding struct {
	incarnation
	clock dedup.Instant
	// hasOrigin is false for a ledger from before origins were recorded.
	hasOrigin bool
	// moved says that the ledger is not at its origin.
	moved bool
}

var errNoLedger = errors.New("there is none")

// setUp returns the ledger that conn leads to, after creating, upgrading or
// renewing it as need be. known is the replica's last view, or nil as it opens.
func (c *config) setUp(ctx context.Context, conn *pgx.Conn, known *view) (*incarnation, error) {
	return c.alter(ctx, conn, func(f *finding) (alteration, error) {
		switch {
		case f.id.IsZero() && known != nil:
			return nil, errNoLedger // perhaps a restore is under way
		case f.id.IsZero() && !c.named:
			return nil, errUnnamed
		case f.id.IsZero():
			return c.create, nil
		case !f.hasOrigin:
			return c.addOrigin, nil
		case f.moved, known != nil && known.isAheadOf(f):
			return c.renew, nil
		}
		return nil, nil
	})
}

// isAheadOf reports whether the ledger has gone back in time and has not been
// renewed since. That shows even a file system's snapshot, which is at its origin.
func (v *view) isAheadOf(f *finding) bool {
	return f.clock < v.clock && (f.id == v.id || slices.Contains(v.former, f.id))
}

// An alteration changes the schema, in which f was found.
type alteration func(ctx context.Context, tx pgx.Tx, f *finding) error

// alter makes the alterations that next asks for, until it asks for none. Each
// is decided again under a lock, so that only one replica makes it.
func (c *config) alter(ctx context.Context, conn *pgx.Conn, next func(*finding) (alteration, error)) (*incarnation, error) {
	server, err := describeServer(ctx, conn)
	if err != nil {
		return nil, err
	}
	decide := func() (*finding, alteration, error) {
		f, err := c.inspect(ctx, conn, server)
		if err != nil {
			return nil, nil, err
		}
		change, err := next(f)
		return f, change, err
	}
	const most = 3 // to add an origin, to renew, and to find nothing left to do
	for range most {
		f, change, err := decide()
		if err != nil {
			return nil, err
		}
		if change == nil {
			return &f.incarnation, nil
		}
		err = pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, settingsSQL+`, pg_advisory_xact_lock(hashtext('wilco ' || $1))`, c.schema); err != nil {
				return err
			}
			f, change, err := decide()
			if err != nil || change == nil {
				return err
			}
			return change(ctx, tx, f)
		})
		if err != nil {
			return nil, err
		}
	}
	return nil, errors.New("it keeps changing; all replicas must connect to the same server, as the same user")
}

// renew leaves the records and the leases as they are, so a run whose claim is
// still there carries on, and audits deal with the rest.
func (c *config) renew(ctx context.Context, tx pgx.Tx, f *finding) error {
	id := protocol.NewID()
	ids := [][]byte{id[:]}
	for _, former := range dedup.Retire(f.id, f.former) {
		ids = append(ids, former[:])
	}
	if _, err := tx.Exec(ctx, c.sql(`update wilco.origin set origin = `+originNewSQL+`, ids = $2`), f.server, ids); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, c.sql(`update wilco.ledger set id = $1`), id[:])
	return err
}

// Renew gives the ledger at url a new ID, as dedup.Renew does for one on disk.
// Only a restore that cannot be noticed needs it: see the package comment.
// Replicas that have the ledger open take up the new ID at their next heartbeat.
func Renew(ctx context.Context, url string) (protocol.ID, error) {
	c, err := parseConfig(url)
	if err != nil {
		return protocol.ID{}, err
	}
	renewed, err := c.forceRenewal(ctx)
	if err != nil {
		return protocol.ID{}, fmt.Errorf("cannot renew %v: %w", c, err)
	}
	return renewed.id, nil
}

func (c *config) forceRenewal(ctx context.Context) (*incarnation, error) {
	conn, err := c.dial(ctx)
	if err != nil {
		return nil, err
	}
	defer hangUp(conn)
	var old protocol.ID
	return c.alter(ctx, conn, func(f *finding) (alteration, error) {
		if old.IsZero() {
			old = f.id
		}
		switch {
		case f.id.IsZero():
			return nil, errNoLedger
		case !f.hasOrigin:
			return c.addOrigin, nil
		case f.id == old:
			return c.renew, nil
		}
		return nil, nil
	})
}
