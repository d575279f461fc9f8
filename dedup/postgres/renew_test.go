//go:build all

package postgres_test

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/dedup/deduptest"
	"github.com/wilco-p2p/wilco/dedup/postgres"
	"github.com/wilco-p2p/wilco/dedup/postgres/pgtest"
	"github.com/wilco-p2p/wilco/protocol"
)

func newKey() *dedup.Request { return deduptest.NewRequest(protocol.KindKey) }

// used is a ledger with one result in it, and no replica.
type used struct {
	*group
	id   protocol.ID
	paid *dedup.Request
}

func newUsed(t *testing.T, server *pgtest.Server) *used {
	g := newGroup(t, server)
	l := g.join()
	u := &used{g, l.ID(), l.Complete(newKey(), deduptest.Reply("paid"))}
	deduptest.Check(t, l.Close())
	return u
}

// expectKept checks that the ledger at url is whole, and has not been renewed.
func (u *used) expectKept(url string) {
	u.t.Helper()
	l := u.open(url, dedup.Options{})
	deduptest.Equal(u.t, append([]protocol.ID{l.ID()}, l.Former()...), []protocol.ID{u.id})
	deduptest.Equal(u.t, l.Duplicate(u.paid, dedup.Done).Answer(), deduptest.Reply("paid"))
	deduptest.Check(u.t, l.Close())
}

// expectRenewed checks that replicas which open url together renew the ledger once.
func (u *used) expectRenewed(url string) {
	u.t.Helper()
	replicas := make([]*deduptest.Ledger, 3)
	var wg sync.WaitGroup
	for i := range replicas {
		wg.Go(func() { replicas[i] = u.open(url, dedup.Options{}) })
	}
	wg.Wait()
	for _, l := range replicas {
		deduptest.Equal(u.t, l.ID(), replicas[0].ID())
		deduptest.Equal(u.t, l.Former(), []protocol.ID{u.id})
		deduptest.Equal(u.t, l.Duplicate(u.paid, dedup.Done).Answer(), deduptest.Reply("paid"))
		deduptest.Check(u.t, l.Close())
	}
}

func (g *group) dump(args ...string) string {
	g.t.Helper()
	dump, err := g.server.Run("", "pg_dump", append(args, "--schema="+g.schema)...)
	deduptest.Check(g.t, err)
	return dump
}

// awaitRenewal waits until each replica works under the same new ID.
func awaitRenewal(t *testing.T, old protocol.ID, replicas ...*deduptest.Ledger) {
	t.Helper()
	for _, l := range replicas {
		deduptest.Eventually(t, "the replica takes work again", func() bool { return claims(t, l) && l.ID() != old })
		deduptest.Equal(t, l.Former(), []protocol.ID{old})
		deduptest.Equal(t, l.ID(), replicas[0].ID())
	}
}

func TestARestoredDumpIsRenewed(t *testing.T) {
	t.Parallel()
	t.Run("in place", func(t *testing.T) {
		u := newUsed(t, server)
		u.sql(u.dump("--clean"))
		u.expectRenewed(u.url())
	})
	t.Run("of data alone", func(t *testing.T) {
		u := newUsed(t, server)
		u.sql("truncate ledger, origin, replicas, records, growth;" + u.dump("--data-only"))
		u.expectRenewed(u.url())
	})
	t.Run("in another cluster", func(t *testing.T) {
		u := newUsed(t, server)
		other := u.at(pgtest.New(t))
		other.sql(u.dump())
		u.expectRenewed(other.url())
		u.expectKept(u.url())
	})
}

func TestACopyOfTheServerIsRenewedButARestartIsNot(t *testing.T) {
	t.Parallel()
	own := pgtest.New(t)
	u := newUsed(t, own)

	deduptest.Check(t, own.Restart())
	u.expectKept(u.url())
	deduptest.Check(t, own.Crash())
	deduptest.Check(t, own.Start())
	u.expectKept(u.url())
	u.sql(`vacuum (full, freeze) ledger, origin, records; reindex schema ` + u.schema)
	u.expectKept(u.url())

	t.Run("a database made from a template", func(*testing.T) {
		u.sql("\\connect template1\ncreate database twin template postgres")
		u.expectRenewed(u.url() + "&dbname=twin")
	})
	t.Run("a base backup", func(t *testing.T) {
		backup := own.Backup(t)
		deduptest.Check(t, backup.Start())
		u.expectRenewed(u.at(backup).url())
		deduptest.Check(t, backup.Stop())
	})
	u.expectKept(u.url())
}

func TestAUserWithNoPrivilegesNoticesAPointInTimeRecovery(t *testing.T) {
	t.Parallel()
	own := pgtest.New(t)
	g := newGroup(t, own)
	g.sql(`create user agent password '` + own.Password + `'; create schema ` + g.schema + ` authorization agent`)
	l := g.open(g.url()+"&user=agent", dedup.Options{})
	u := &used{g, l.ID(), l.Complete(newKey(), deduptest.Reply("paid"))}
	deduptest.Check(t, l.Close())

	recovered := g.at(own.Backup(t))
	deduptest.Check(t, recovered.server.Recover())
	recovered.await(`not pg_is_in_recovery()`)
	u.expectRenewed(recovered.url() + "&user=agent")

	g.sql(`grant execute on function pg_stat_file(text, boolean) to agent`)
	u.expectKept(g.url() + "&user=agent")
	backup := own.Backup(t)
	deduptest.Check(t, backup.Start())
	u.expectRenewed(g.at(backup).url() + "&user=agent")
}

// expectNoRerun asks for a request that the restored ledger has lost, as fast as
// it can, and checks that the ID had changed by the time that it got an answer.
func expectNoRerun(t *testing.T, l *deduptest.Ledger, old protocol.ID, lost *dedup.Request) {
	t.Helper()
	deduptest.Eventually(t, "the ledger answers", func() bool {
		found, lookErr := l.Lookup(t.Context(), lost.Key)
		if lookErr == nil && found == nil && l.ID() == old {
			t.Fatal("the restored ledger denied a request under the ID that had run it")
		}
		_, found, err := l.Claim(t.Context(), lost)
		if err == nil && found == nil && l.ID() == old {
			t.Fatal("the restored ledger started a request again under the ID that had run it")
		}
		return err == nil
	})
}

func TestRunningReplicasNoticeADumpRestoredUnderThem(t *testing.T) {
	t.Parallel()
	g := newGroup(t, server)
	a, b := g.join(), g.join()
	old, dump := a.ID(), g.dump("--clean")
	lost := a.Complete(newKey(), deduptest.Reply("paid"))
	running, stops := watched(protocol.KindKey)
	b.Start(running)

	g.sql(dump)
	expectNoRerun(t, a, old, lost)
	awaitRenewal(t, old, a, b)
	deduptest.Fails(t, <-stops, dedup.ErrLost)
}

func TestRunningReplicasNoticeASnapshotOfTheDisk(t *testing.T) {
	t.Parallel()
	own := pgtest.New(t)
	u := newUsed(t, own)
	deduptest.Check(t, own.Stop())
	snapshot := own.Snapshot(t)
	deduptest.Check(t, own.Start())
	a, b := u.open(u.urlWith(snapshot), dedup.Options{}), u.open(u.urlWith(snapshot), dedup.Options{})
	lost := a.Complete(newKey(), deduptest.Reply("paid"))

	deduptest.Check(t, own.Crash())
	deduptest.Check(t, snapshot.Start())
	expectNoRerun(t, a, u.id, lost)
	awaitRenewal(t, u.id, a, b)
}

func TestReplicasTakeUpARenewalAndKeepTheirRuns(t *testing.T) {
	t.Parallel()
	g := newGroup(t, server)
	l := g.join()
	old, renewals := l.ID(), make(chan protocol.ID, 1)
	l.OnRenewal(func() { renewals <- l.ID() })
	running, stops := watched(protocol.KindKey)
	claim := l.Start(running)

	id, err := postgres.Renew(t.Context(), g.url())
	deduptest.Check(t, err)
	deduptest.Equal(t, <-renewals, id)
	awaitRenewal(t, old, l)
	deduptest.Check(t, l.Finish(t.Context(), claim, deduptest.Reply("kept")))
	deduptest.Equal(t, len(stops), 0)
}

func TestOnlyTheNewestFormerIDsAreKept(t *testing.T) {
	t.Parallel()
	u := newUsed(t, server)
	ids := []protocol.ID{u.id}
	for range dedup.MaxFormer + 1 {
		id, err := postgres.Renew(t.Context(), u.url())
		deduptest.Check(t, err)
		ids = slices.Insert(ids, 0, id)
	}
	l := u.join()
	deduptest.Equal(t, append([]protocol.ID{l.ID()}, l.Former()...), ids[:dedup.MaxFormer+1])
	deduptest.Equal(t, u.sql(`select cardinality(ids) from origin`), "17")

	_, err := postgres.Renew(t.Context(), newGroup(t, server).url())
	if err == nil || !strings.Contains(err.Error(), "there is none") {
		t.Errorf("renewing a schema with no ledger gave %v", err)
	}
}
