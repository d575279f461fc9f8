package postgres

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

func TestABadURLIsRefusedWithoutItsPassword(t *testing.T) {
	for _, url := range []string{
		"",
		"postgres://me:12/secret@localhost/db",
		"postgres://me:ab/secret@localhost/db",
		"postgres://me:ab@secret@localhost/db",
		"postgres://me:12?secret=x@localhost/db",
		"postgres://me:12#secret@localhost/db",
		"postgres://me:secret%zz@localhost/db",
		"postgres://me:secret@localhost:port/db",
		"postgres://me:secret@localhost/db?wilco_lease=soon",
		"postgres://me:secret@localhost/db?wilco_schema=a.b",
		"host=localhost password='secret",
	} {
		c, err := parseConfig(url)
		switch {
		case err != nil && strings.Contains(err.Error(), "secret"):
			t.Errorf("%q is refused with %q", url, err)
		case err == nil && !strings.Contains(c.pool.ConnConfig.Password, "secret"):
			t.Errorf("%q is taken for %v", url, c)
		case err == nil && strings.Contains(c.String(), "secret"):
			t.Errorf("%q is named %v", url, c)
		}
	}
}

func TestOurParametersAreNotSentToTheDatabase(t *testing.T) {
	c, err := parseConfig(" postgres://me:p%40ss@localhost/db?wilco_schema=Pay&wilco_lease=10S&pool_max_conns=3\r\n")
	if err != nil {
		t.Fatal(err)
	}
	conn := c.pool.ConnConfig
	if c.schema != "pay" || c.lease != 10*time.Second || c.pool.MaxConns != 3 || conn.Password != "p@ss" || len(conn.RuntimeParams) != 0 {
		t.Errorf("got %v, lease %v, %d connections and parameters %v", c, c.lease, c.pool.MaxConns, conn.RuntimeParams)
	}
}

func TestOnlyAnAnswerFromEveryHostSaysThatTheDatabaseIsDown(t *testing.T) {
	refused := fmt.Errorf("dial: %w", syscall.ECONNREFUSED)
	for want, failures := range map[bool][][]error{
		true:  {{refused}, {refused, pgconn.ErrReadOnlyConnection}, {&pgconn.PgError{Code: cannotConnectNow}}},
		false: {{context.DeadlineExceeded}, {refused, context.DeadlineExceeded}, {io.EOF}, {&pgconn.PgError{Code: "53300"}}},
	} {
		for _, hosts := range failures {
			if got := saysDown(fmt.Errorf("connect: %w", errors.Join(hosts...))); got != want {
				t.Errorf("saysDown(%v) = %v", hosts, got)
			}
		}
	}
}
