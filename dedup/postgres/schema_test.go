//go:build all

package postgres_test

import (
	_ "embed"
	"strings"
	"testing"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/dedup/deduptest"
	"github.com/wilco-p2p/wilco/dedup/postgres"
	"github.com/wilco-p2p/wilco/protocol"
)

//go:embed testdata/first.sql
var firstSchema string

// database is an empty database of the shared server, in which the schema is wilco.
type database struct {
	*group
	name string
}

func newDatabase(t *testing.T) *database {
	t.Parallel()
	d := &database{&group{t, server, "wilco"}, "d" + protocol.NewID().String()}
	d.group.sql(`create database ` + d.name)
	return d
}

func (d *database) sql(statements string) string {
	d.t.Helper()
	return d.group.sql(`\connect ` + d.name + "\n" + statements)
}

// url names no schema.
func (d *database) url() string { return server.URL("dbname=" + d.name) }

// exercise inserts, updates and deletes in every table, and waits for a heartbeat that folds the growth.
func exercise(t *testing.T, l *deduptest.Ledger, records int) {
	t.Helper()
	l.Complete(newKey(), deduptest.Reply("paid"))
	deduptest.Check(t, l.Release(t.Context(), l.Start(newKey())))
	l.AwaitStats(records, 0)
}

func TestANewLedgerMustBeGivenItsSchema(t *testing.T) {
	d := newDatabase(t)
	for _, url := range []string{d.url(), d.url() + "&wilco_schema="} {
		if _, err := postgres.Open(t.Context(), url, dedup.Options{}); err == nil || !strings.Contains(err.Error(), "add wilco_schema=NAME") {
			t.Errorf("Open gave %v; want it to ask for wilco_schema", err)
		}
	}
	deduptest.Equal(t, d.sql(`select count(*) from pg_namespace where nspname = 'wilco'`), "0")
}

func TestALedgerWorksInAPublishedDatabase(t *testing.T) {
	d := newDatabase(t)
	d.sql(`create publication everything for all tables`)
	url := d.url() + "&wilco_schema=published"
	l := d.open(url, dedup.Options{})
	exercise(t, l, 1)
	_, err := postgres.Renew(t.Context(), url)
	deduptest.Check(t, err)
}

func TestALedgerOfTheFirstReleaseOpensWhole(t *testing.T) {
	d := newDatabase(t)
	d.sql(firstSchema + `create publication everything for all tables`)
	l := d.open(d.url(), dedup.Options{})
	deduptest.Equal(t, l.ID().String(), "aceedcb5950e3e9c0726a89b88081511")
	deduptest.Equal(t, len(l.Former()), 0)

	paid := newKey()
	paid.Key = dedup.Key{Caller: "12D3KooWMtyDASENvAa2VaBrjni44Qnjw5ekUf7gEPRahJpQJH77", ID: protocol.KeyID("pay", "order-17")}
	deduptest.Equal(t, l.Duplicate(paid, dedup.Done).Answer().Chunks, [][]byte{[]byte("paid\n")})
	exercise(t, l, 2)
	// Replicas of that release refuse any other format.
	deduptest.Equal(t, d.sql(`select format from wilco.ledger`), "1")

	// This is how that release renews a ledger.
	old := l.ID()
	d.sql(`with evicted as (delete from wilco.replicas) update wilco.ledger set id = uuid_send(gen_random_uuid())`)
	awaitRenewal(t, old, l)
}
