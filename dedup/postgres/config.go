package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// unnamedSchema is where a URL with no wilco_schema looks for an existing ledger.
	unnamedSchema = "wilco"

	defaultLease   = 4 * time.Second
	minLease       = 500 * time.Millisecond
	defaultTxConns = 16

	// statementTimeout is how long the database may take over a small statement.
	statementTimeout = 5 * time.Second
)

var schemaName = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,62}$`)

// errBadURL quotes nothing, because there is no telling which part of a
// malformed URL is its password.
var errBadURL = errors.New("the ledger's URL is malformed, or names a file that cannot be read: " +
	"write postgres://user:password@host:5432/database, with any of @ / ? # % in the password percent-encoded")

var errUnnamed = errors.New("there is none, and a new ledger must be given its schema, so that two agents never share one by accident: " +
	"add wilco_schema=NAME to the URL's parameters, with one NAME for all the replicas of this agent and for no other agent")

type config struct {
	pool   *pgxpool.Config
	schema string
	named  bool // the URL gave the schema
	lease  time.Duration
	// primary is the host that was last found to take writes.
	primary atomic.Pointer[pgconn.ConnectionInfo]
}

func parseConfig(url string) (*config, error) {
	pool, err := pgxpool.ParseConfig(strings.TrimSpace(url))
	if err != nil || strings.TrimSpace(url) == "" {
		return nil, errBadURL
	}
	conn := pool.ConnConfig
	// An unescaped password spills into these, and errors would print it.
	if strings.Contains(conn.Host+conn.Database+fmt.Sprint(conn.RuntimeParams), "@") {
		return nil, errBadURL
	}
	if !strings.Contains(url, "pool_max_conns") {
		pool.MaxConns = defaultTxConns
	}
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, statementTimeout)
	conn.OnNotice = noteWarning
	if conn.ValidateConnect == nil { // target_session_attrs is unset or "any", and a standby is of no use
		conn.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}

	take := func(param, fallback string) string {
		defer delete(conn.RuntimeParams, param)
		return strings.ToLower(cmp.Or(strings.TrimSpace(conn.RuntimeParams[param]), fallback))
	}
	schema := take("wilco_schema", "")
	c := &config{pool: pool, schema: cmp.Or(schema, unnamedSchema), named: schema != ""}
	if !schemaName.MatchString(c.schema) {
		return nil, fmt.Errorf("wilco_schema is %q; use up to 63 letters, digits and _, and no digit first", c.schema)
	}
	lease := take("wilco_lease", defaultLease.String())
	c.lease, err = time.ParseDuration(lease)
	if err != nil || c.lease < minLease {
		return nil, fmt.Errorf("wilco_lease is %q; use a duration of at least %v, such as 10s", lease, minLease)
	}
	return c, nil
}

// String names the ledger, without its password.
func (c *config) String() string {
	conn := c.pool.ConnConfig
	return fmt.Sprintf("the ledger in schema %s of database %q at %s:%d", c.schema, conn.Database, conn.Host, conn.Port)
}

// sql puts the ledger's schema in place of each "wilco." in query.
func (c *config) sql(query string) string {
	return strings.ReplaceAll(query, "wilco.", pgx.Identifier{c.schema}.Sanitize()+".")
}
