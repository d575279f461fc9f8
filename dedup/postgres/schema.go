package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/protocol"
)

// schemaFormat is the version of the tables below. It counts only changes that
// shut older replicas out. They ignore the origin and the replica identity, which
// are added to a ledger that lacks them.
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
);
` + identifyGrowth

// identifyGrowth lets rows be deleted from a table with no key while it is published.
const identifyGrowth = `alter table wilco.growth replica identity full`

const createOrigin = `
create table wilco.origin (
	one    boolean primary key default true check (one),
	origin text not null,                                 -- see origin.go
	ids    bytea[] not null                               -- the ledger's ID and its former ones, newest first
)`

const (
	tableCount = 4
	tablesSQL  = `select count(*) filter (where tablename in ('ledger', 'replicas', 'records', 'growth')),
		count(*) filter (where tablename = 'origin') > 0 from pg_tables where schemaname = $1`
	// ledgerSQL reads both rows in one snapshot, since a renewal changes both.
	ledgerSQL = `select id, clock, ids, moved, version from wilco.ledger,
		(select ids, origin <> ` + originNowSQL + ` as moved, ` + versionSQL + ` as version from wilco.origin) o`
)

var errDamaged = errors.New("it is damaged: a table or its ID is missing; restore it, or name another wilco_schema")

// inspect changes nothing and takes no lock on any row.
func (c *config) inspect(ctx context.Context, conn *pgx.Conn, server string) (*finding, error) {
	f := &finding{incarnation: incarnation{server: server}}
	var tables, format int
	if err := conn.QueryRow(ctx, tablesSQL, c.schema).Scan(&tables, &f.hasOrigin); err != nil || tables == 0 {
		return f, err
	}
	var id []byte
	var ids [][]byte
	err := conn.QueryRow(ctx, c.sql(`select format, id from wilco.ledger`)).Scan(&format, &id)
	switch {
	case err == nil && format != schemaFormat:
		return nil, fmt.Errorf("it has format %d, and this version of Wilco reads format %d; use the newer Wilco that wrote it",
			format, schemaFormat)
	case tables < tableCount:
		return nil, errDamaged
	case err == nil && f.hasOrigin:
		err = conn.QueryRow(ctx, c.sql(ledgerSQL), server).Scan(&id, &f.clock, &ids, &f.moved, &f.version)
	}
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, errDamaged
	}
	if err != nil {
		return nil, err
	}
	return f, f.setIDs(id, ids)
}

// setIDs does not assume that id is the first of all, because an older Wilco
// renews a ledger without a look at its origin.
func (in *incarnation) setIDs(id []byte, all [][]byte) error {
	if err := in.id.UnmarshalBinary(id); err != nil {
		return err
	}
	for _, raw := range all {
		var former protocol.ID
		if err := former.UnmarshalBinary(raw); err != nil {
			return err
		}
		if former != in.id && len(in.former) < dedup.MaxFormer {
			in.former = append(in.former, former)
		}
	}
	return nil
}

func (c *config) create(ctx context.Context, tx pgx.Tx, f *finding) error {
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
	f.id = protocol.NewID()
	if _, err := tx.Exec(ctx, c.sql(`insert into wilco.ledger (format, id) values ($1, $2)`), schemaFormat, f.id[:]); err != nil {
		return err
	}
	return c.addOrigin(ctx, tx, f)
}

// addOrigin records that the ledger belongs where it is, under the ID that it has.
func (c *config) addOrigin(ctx context.Context, tx pgx.Tx, f *finding) error {
	if _, err := tx.Exec(ctx, c.sql(createOrigin)); err != nil {
		return fmt.Errorf("cannot add the table origin, which needs the right to create tables in the schema: %w", err)
	}
	_, err := tx.Exec(ctx, c.sql(`insert into wilco.origin (origin, ids) values (`+originNewSQL+`, $2)`), f.server, [][]byte{f.id[:]})
	return err
}

// addReplicaIdentity upgrades a ledger that has none. Every writer queues behind
// the lock that this needs, so it gives up soon if a dump, say, is in the way.
func (c *config) addReplicaIdentity(ctx context.Context, conn *pgx.Conn) error {
	var has bool
	err := conn.QueryRow(ctx, c.sql(`select relreplident <> 'd' from pg_class where oid = 'wilco.growth'::regclass`)).Scan(&has)
	if err != nil || has {
		return err
	}
	_, err = conn.Exec(ctx, c.sql(`set local lock_timeout = '1s'; set local synchronous_commit = local;`+identifyGrowth))
	return err
}
