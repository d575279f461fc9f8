package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/wilco-p2p/wilco/protocol"
)

// schemaFormat is the version of the tables below.
const schemaFormat = 1

const createTables = `
create table wilco.ledger (
	one    boolean primary key default true check (one),
	format integer not null,
	id     bytea not null,
	clock  bigint not null default 0,                     -- nanoseconds; see tickSQL
	ticked timestamptz not null default clock_timestamp()
);
create table wilco.replicas (
	id    bigint primary key,
	lease bigint not null                                 -- by the ledger's clock
);
create table wilco.records (
	fence   bigint not null,
	size    bigint not null,
	expires bigint,                                       -- null unless time may remove it
	owner   bigint,                                       -- the replica, while it is running
	state   smallint not null,                            -- 1 running, 2 done, 3 buried, 4 interrupted
	id      bytea not null,
	caller  text collate "C" not null,
	cancel  bytea,                                        -- a reason on its way to the owner
	record  bytea not null,                               -- CBOR
	primary key (id, caller)
);
create index on wilco.records (expires) where expires is not null;
create index on wilco.records (owner) where state in (1, 4);
create index on wilco.records (owner) where cancel is not null;
-- Every write appends its growth here, so writers share no row. Heartbeats add the rows up.
create table wilco.growth (
	caller      text collate "C" not null,
	records     bigint not null,
	bytes       bigint not null,
	interrupted bigint not null
)`

const (
	tableCount  = 4
	countTables = `select count(*) from pg_tables
		where schemaname = $1 and tablename in ('ledger', 'replicas', 'records', 'growth')`
)

// withSchema runs f in a transaction that no other replica's set-up overlaps,
// and tells it the ledger's ID, or zero if the schema holds no ledger.
func (c *config) withSchema(ctx context.Context, f func(tx pgx.Tx, id protocol.ID) error) error {
	conn, err := pgx.ConnectConfig(ctx, c.pool.ConnConfig)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `select pg_advisory_xact_lock(hashtext('wilco ' || $1))`, c.schema); err != nil {
			return err
		}
		id, err := c.identify(ctx, tx)
		if err != nil {
			return err
		}
		return f(tx, id)
	})
}

func (c *config) identify(ctx context.Context, tx pgx.Tx) (id protocol.ID, err error) {
	var tables, format int
	var raw []byte
	if err := tx.QueryRow(ctx, countTables, c.schema).Scan(&tables); err != nil || tables == 0 {
		return id, err
	}
	err = tx.QueryRow(ctx, c.sql(`select format, id from wilco.ledger`)).Scan(&format, &raw)
	switch {
	case err == nil && format != schemaFormat:
		return id, fmt.Errorf("it has format %d, and this version of Wilco reads format %d; use the newer Wilco that wrote it",
			format, schemaFormat)
	case tables < tableCount || errors.Is(err, pgx.ErrNoRows):
		return id, errors.New("it is damaged: a table or its ID is missing; restore it, or name another wilco_schema")
	case err != nil:
		return id, err
	}
	err = id.UnmarshalBinary(raw)
	return id, err
}

// setUp returns the ledger's ID, creating the ledger if there is none.
func (c *config) setUp(ctx context.Context) (id protocol.ID, err error) {
	err = c.withSchema(ctx, func(tx pgx.Tx, found protocol.ID) error {
		if id = found; !id.IsZero() {
			return nil
		}
		id = protocol.NewID()
		return c.create(ctx, tx, id)
	})
	return id, err
}

func (c *config) create(ctx context.Context, tx pgx.Tx, id protocol.ID) error {
	// "If not exists" would need the right to create a schema even if it does.
	var exists bool
	if err := tx.QueryRow(ctx, `select exists (select from pg_namespace where nspname = $1)`, c.schema).Scan(&exists); err != nil {
		return err
	}
	ddl := c.sql(createTables)
	if !exists {
		ddl = "create schema " + pgx.Identifier{c.schema}.Sanitize() + ";" + ddl
	}
	if _, err := tx.Exec(ctx, ddl); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, c.sql(`insert into wilco.ledger (format, id) values ($1, $2)`), schemaFormat, id[:])
	return err
}

// Renew gives the ledger at url a new ID, as dedup.Renew does for one on
// disk. Replicas that have it open refuse all work until they are restarted.
func Renew(ctx context.Context, url string) (protocol.ID, error) {
	c, err := parseConfig(url)
	if err != nil {
		return protocol.ID{}, err
	}
	id := protocol.NewID()
	err = c.withSchema(ctx, func(tx pgx.Tx, old protocol.ID) error {
		if old.IsZero() {
			return errors.New("there is none")
		}
		_, err := tx.Exec(ctx, c.sql(`with evicted as (delete from wilco.replicas) update wilco.ledger set id = $1`), id[:])
		return err
	})
	if err != nil {
		return protocol.ID{}, fmt.Errorf("cannot renew %v: %w", c, err)
	}
	return id, nil
}
