package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

// A ledger's origin is where it was when it got its ID. A ledger that is found
// anywhere else is a copy, and may lack the newest records of the original.
//
// The origin has three parts. The server's is in serverTraits. The OID of the table
// of records changes when a dump is restored. The xmin of the origin's own row is
// that of the transaction which wrote it, and changes when only data is restored.
// A restart, a crash and VACUUM FULL change none of them.
const (
	recordsOID = `'wilco.records'::regclass::oid`
	// These take the server's part as $1.
	originNowSQL = `concat_ws(' ', $1::text, ` + recordsOID + `, xmin)`
	originNewSQL = `concat_ws(' ', $1::text, ` + recordsOID + `, txid_current() % 4294967296)`

	// versionSQL changes with each renewal, and with a restore under open connections.
	versionSQL = `concat_ws(' ', ` + recordsOID + `, xmin)`
	// assertVersionSQL fails its transaction unless the version is $1. Outside a
	// function, SQL has no way to raise an error but to cause one.
	assertVersionSQL = `select 1 / count(*) from wilco.origin where ` + versionSQL + ` = $1`
)

var errRenewing = errors.New("it was restored, failed over or renewed, and this replica is taking up its new ID")

// explainAssertion names a failure of assertVersionSQL, our only division.
func explainAssertion(err error) error {
	if sqlState(err) == divisionByZero {
		return errRenewing
	}
	return err
}

// serverTraits tell a server from its copies. Each needs the right to run a function.
var serverTraits = []struct{ name, function, sql string }{
	// Another cluster.
	{"system", "pg_control_system()", `select system_identifier::text from pg_control_system()`},
	// A promoted standby, or a point-in-time recovery.
	{"timeline", "pg_current_wal_lsn()", `select left(pg_walfile_name(pg_current_wal_lsn()), 8)`},
	// A database made from a template.
	{"database", "current_database()", `select oid::text from pg_database where datname = current_database()`},
	// A base backup that was started with no recovery, and so kept its timeline.
	{"backup", "pg_stat_file(text, boolean)",
		`select coalesce(extract(epoch from modification)::bigint::text, '') from pg_stat_file('backup_label.old', true)`},
}

// describeServer leaves out the traits that this user may not see, or that this
// kind of server does not have. It must not run in a transaction.
func describeServer(ctx context.Context, conn *pgx.Conn) (string, error) {
	var functions, traits []string
	for _, trait := range serverTraits {
		functions = append(functions, trait.function)
	}
	var allowed []bool
	err := conn.QueryRow(ctx, `select array_agg(coalesce(has_function_privilege(to_regprocedure(f), 'execute'), false) order by n)
		from unnest($1::text[]) with ordinality as t (f, n)`, functions).Scan(&allowed)
	if err != nil {
		return "", err
	}
	for i, trait := range serverTraits {
		if !allowed[i] {
			continue
		}
		var value string
		err := conn.QueryRow(ctx, trait.sql, pgx.QueryExecModeExec).Scan(&value)
		if code := sqlState(err); err != nil && code != featureNotSupported && code != notInRequiredState {
			return "", fmt.Errorf("cannot read the server's %s: %w", trait.name, err)
		}
		if value != "" {
			traits = append(traits, trait.name+"="+value)
		}
	}
	return strings.Join(traits, " "), nil
}

// checkServer keeps a pool from using a copy of the database before the heartbeat
// has renewed the ledger in it. A physical copy would pass assertVersionSQL.
func (s *store) checkServer(ctx context.Context, conn *pgx.Conn) error {
	known := s.view.Load()
	server, err := describeServer(ctx, conn)
	if err != nil {
		return err
	}
	var current bool
	if err := conn.QueryRow(ctx, s.sql(`select clock >= $1 from wilco.ledger`), known.clock).Scan(&current); err != nil {
		return err
	}
	if server != known.server || !current {
		s.redial.Store(true)
		return errRenewing
	}
	return nil
}
