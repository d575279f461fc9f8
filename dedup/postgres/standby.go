package postgres

import (
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// A commit waits for a synchronous standby after it is on the primary's disk, and
// is invisible meanwhile. If that wait is cancelled, its session is terminated or
// the primary restarts, the commit becomes visible although the standby lacks it,
// and a failover would lose it. So neither a visible record nor a successful
// commit proves that the standby has it. This file has the two proofs.

// barrierSQL follows a read whose result someone may be told. It makes the read's
// transaction a write, which waits for the standby. The log is replicated in order,
// so the standby then has all that the read saw. The row counts for nothing.
const barrierSQL = `insert into wilco.growth select '', 0, 0, 0 where current_setting('synchronous_standby_names') <> ''`

var errUnreplicated = errors.New("the wait for the synchronous standby was cancelled, so the standby may lack the commit")

// unreplicated is the key, in a connection's custom data, that noteWarning sets.
const unreplicated = "wilco.unreplicated"

// noteWarning looks for the warning that is the only sign of a cancelled wait. It
// has no SQLSTATE of its own, so it is known by the server's source file.
func noteWarning(conn *pgconn.PgConn, notice *pgconn.Notice) {
	if notice.SeverityUnlocalized == "WARNING" && notice.File == "syncrep.c" {
		conn.CustomData()[unreplicated] = true
	}
}

// checkReplicated follows each commit that the server reported as a success.
func checkReplicated(conn *pgx.Conn) error {
	data := conn.PgConn().CustomData()
	if data[unreplicated] == nil {
		return nil
	}
	delete(data, unreplicated)
	return errUnreplicated
}
