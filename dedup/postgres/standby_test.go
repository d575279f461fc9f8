//go:build all

package postgres_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/dedup/deduptest"
	"github.com/wilco-p2p/wilco/dedup/postgres"
	"github.com/wilco-p2p/wilco/dedup/postgres/pgtest"
	"github.com/wilco-p2p/wilco/protocol"
)

// pair is a primary and its synchronous standby.
type pair struct {
	*group
	standby *pgtest.Server
}

func newPair(t *testing.T) *pair {
	t.Parallel()
	primary := pgtest.New(t)
	p := &pair{newGroup(t, primary), primary.Standby(t)}
	// The other two settings would hide an unreplicated commit from a careless client.
	p.sql(`alter system set synchronous_standby_names = '*'; alter system set synchronous_commit = local;
		alter system set client_min_messages = error; select pg_reload_conf()`)
	p.await(`exists (select from pg_stat_replication where sync_state = 'sync')`)
	return p
}

func (p *pair) join() *deduptest.Ledger { return p.open(p.urlWith(p.standby), dedup.Options{}) }

// endWaits ends, with the given function, each wait for the standby until the test's end or stop.
func (p *pair) endWaits(function string) (stop func()) {
	ctx, cancel := context.WithCancel(p.t.Context())
	db, done := p.connect(), make(chan struct{})
	go func() {
		defer close(done)
		for ctx.Err() == nil {
			_, _ = db.Exec(ctx, `select `+function+`(pid) from pg_stat_activity, pg_sleep(0.02) where wait_event = 'SyncRep'`)
		}
	}()
	stop = func() { cancel(); <-done }
	p.t.Cleanup(stop)
	return stop
}

func (p *pair) failOver() {
	deduptest.Check(p.t, p.server.Crash())
	deduptest.Check(p.t, p.standby.Start())
	deduptest.Check(p.t, p.standby.Promote())
}

func finishAside(t *testing.T, finish func(context.Context) error) <-chan error {
	finished := make(chan error, 1)
	go func() { finished <- finish(t.Context()) }()
	return finished
}

// expectNoAnswer checks that a record which is visible on the primary is told to nobody.
func expectNoAnswer(t *testing.T, req *dedup.Request, replicas ...*deduptest.Ledger) {
	t.Helper()
	for _, l := range replicas {
		rec, lookErr := l.Lookup(t.Context(), req.Key)
		_, duplicate, claimErr := l.Claim(t.Context(), req)
		if lookErr == nil || claimErr == nil {
			t.Fatalf("with the standby away, Lookup gave %+v, %v and Claim %+v, %v", rec, lookErr, duplicate, claimErr)
		}
	}
}

func TestReplicasFollowAPromotionWhileTheOldPrimaryStillAnswers(t *testing.T) {
	p := newPair(t)
	a, b := p.join(), p.at(p.standby).open(p.at(p.standby).urlWith(p.server), dedup.Options{})
	old, paid := a.ID(), a.Complete(newKey(), deduptest.Reply("paid"))

	deduptest.Check(t, p.standby.Promote())
	// The old primary is fenced off by making it read-only, which ends no session.
	p.sql(`alter system set default_transaction_read_only = on; select pg_reload_conf()`)
	awaitRenewal(t, old, a, b)
	deduptest.Equal(t, b.Duplicate(paid, dedup.Done).Answer(), deduptest.Reply("paid"))
}

func TestAResultThatTheStandbyLacksIsToldToNobody(t *testing.T) {
	p := newPair(t)
	a, b := p.join(), p.join()
	old := a.ID()
	req, stops := watched(protocol.KindKey)
	claim := a.Start(req)

	deduptest.Check(t, p.standby.Stop())
	finished := finishAside(t, func(ctx context.Context) error { return a.Finish(ctx, claim, deduptest.Reply("paid")) })
	p.await(`exists (select from records where state = 2)`) // our own timeout has cancelled the wait
	stop := p.endWaits("pg_cancel_backend")
	expectNoAnswer(t, req, a, b)
	stop()
	deduptest.Equal(t, len(finished), 0)

	p.failOver()
	deduptest.Check(t, <-finished)
	awaitRenewal(t, old, a, b)
	deduptest.Equal(t, b.Duplicate(req, dedup.Done).Answer(), deduptest.Reply("paid"))
	deduptest.Equal(t, len(stops), 0)
}

func TestAWaitForTheStandbyThatSomeoneElseEndsIsNoSuccess(t *testing.T) {
	p := newPair(t)
	p.sql(`create schema ` + p.schema + `; create table paid (n int)`)
	a, b := p.join(), p.join()
	long, stops := watched(protocol.KindKey)
	long.Idempotent = true
	b.Start(long)
	for _, function := range []string{"pg_cancel_backend", "pg_terminate_backend"} {
		plain, transactional, refused := newKey(), newKey(), newKey()
		transactional.Transactional = true
		claim := a.Start(plain)
		tx, err := a.Begin(t.Context(), a.Start(transactional))
		deduptest.Check(t, err)
		_, err = postgres.Tx(tx.Context(t.Context())).Exec(t.Context(), `insert into `+p.schema+`.paid values (1)`)
		deduptest.Check(t, err)

		deduptest.Check(t, p.standby.Stop())
		stop := p.endWaits(function)
		finished := finishAside(t, func(ctx context.Context) error { return a.Finish(ctx, claim, deduptest.Reply(function)) })
		committed := finishAside(t, func(ctx context.Context) error { return tx.Commit(ctx, deduptest.Reply(function)) })
		p.await(`count(*) = 2 from records where position('` + function + `' in record) > 0`)
		for _, req := range []*dedup.Request{plain, transactional, refused} {
			expectNoAnswer(t, req, a, b)
		}
		deduptest.Equal(t, len(finished)+len(committed), 0)
		stop()

		deduptest.Check(t, p.standby.Start())
		deduptest.Check(t, errors.Join(<-finished, <-committed))
		b.Await(refused, dedup.Absent)
	}
	deduptest.Equal(t, p.sql(`select count(*) from paid`), "2")
	deduptest.Equal(t, len(stops), 0)
}

func TestAFailoverToAStandbyThatLagsStartsNothingAgainUnderTheOldID(t *testing.T) {
	t.Parallel()
	primary := pgtest.New(t)
	u := newUsed(t, primary)
	p := &pair{u.group, primary.Standby(t)}
	deduptest.Check(t, p.standby.Stop())
	a, b := p.join(), p.join()
	lost := a.Complete(newKey(), deduptest.Reply("paid"))

	p.failOver()
	expectNoRerun(t, a, u.id, lost)
	awaitRenewal(t, u.id, a, b)
	b.Expect(u.paid, dedup.Done)
}

func TestReplicasLeaveAPrimaryThatHasGoneSilent(t *testing.T) {
	p := newPair(t)
	path := newProxy(t, p.server.Addr)
	l := p.open(strings.Replace(p.urlWith(p.standby), p.server.Addr, path.addr, 1), dedup.Options{})
	t.Cleanup(path.resume)
	old, paid := l.ID(), l.Complete(newKey(), deduptest.Reply("paid"))

	path.pause()
	deduptest.Check(t, p.standby.Promote())
	awaitRenewal(t, old, l)
	l.Expect(paid, dedup.Done)

	// A new connection does not try the silent host first.
	tried, req := path.accepted.Load(), newKey()
	req.Transactional = true
	tx, err := l.Begin(t.Context(), l.Start(req))
	deduptest.Check(t, err)
	tx.Rollback()
	deduptest.Equal(t, path.accepted.Load(), tried)
}
