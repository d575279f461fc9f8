//go:build all

package postgres_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/dedup/deduptest"
	"github.com/wilco-p2p/wilco/dedup/postgres"
	"github.com/wilco-p2p/wilco/dedup/postgres/pgtest"
	"github.com/wilco-p2p/wilco/protocol"
)

func TestPostgres(t *testing.T) {
	t.Parallel()
	deduptest.Run(t, deduptest.Store{RealTime: true, Open: func(t *testing.T, o dedup.Options) *dedup.Ledger {
		l, err := postgres.Open(t.Context(), newGroup(t, server).url(), o)
		deduptest.Check(t, err)
		return l
	}})
}

func TestReplicasThatRaceStartEachRequestOnce(t *testing.T) {
	t.Parallel()
	g := newGroup(t, server)
	replicas := make([]*deduptest.Ledger, 3)
	var wg sync.WaitGroup
	for i := range replicas {
		wg.Go(func() { replicas[i] = g.join() })
	}
	wg.Wait()
	deduptest.Equal(t, []protocol.ID{replicas[1].ID(), replicas[2].ID()}, []protocol.ID{replicas[0].ID(), replicas[0].ID()})

	var starts atomic.Int32
	for range 500 {
		req := deduptest.NewRequest(protocol.KindKey)
		for _, l := range replicas {
			wg.Go(func() {
				claim, rec, err := l.Claim(t.Context(), req)
				if err == nil && rec == nil {
					starts.Add(1)
					err = l.Finish(t.Context(), claim, deduptest.Reply(req.ID.String()))
				}
				rec, waitErr := l.Wait(t.Context(), req.Key)
				if err = errors.Join(err, waitErr); err != nil || string(rec.Answer().Body) != req.ID.String() {
					t.Errorf("got %+v, %v", rec, err)
				}
			})
		}
	}
	wg.Wait()
	deduptest.Equal(t, starts.Load(), 500)
	replicas[0].AwaitStats(500, 0)
}

func TestACancelReachesTheReplicaThatRunsIt(t *testing.T) {
	t.Parallel()
	g := newGroup(t, server)
	a, b := g.join(), g.join()
	for _, reason := range []string{"", "enough\x00"} {
		req, stops := watched(protocol.KindCall)
		claim := a.Start(req)
		rec, err := b.Cancel(t.Context(), req.Key, &protocol.Cancel{Reason: reason})
		deduptest.Check(t, err)
		deduptest.Equal(t, rec.State, dedup.Running)
		deduptest.Equal[error](t, <-stops, &protocol.Fault{Code: protocol.Cancelled, Ran: protocol.RanYes, Message: reason})
		deduptest.Check(t, a.Finish(t.Context(), claim, deduptest.Reply("done all the same")))
		b.Expect(req, dedup.Done)
	}
}

func TestAPausedReplicaCannotOverwriteWhatWasDecided(t *testing.T) {
	t.Parallel()
	g := newGroup(t, server)
	a, path := g.joinByProxy()
	b := g.join()
	once, stops := watched(protocol.KindKey)
	again := deduptest.NewRequest(protocol.KindKey)
	again.Idempotent = true
	onceClaim, againClaim := a.Start(once), a.Start(again)

	path.pause()
	b.Await(once, dedup.Interrupted)
	b.Await(again, dedup.Interrupted)
	b.Complete(again, deduptest.Reply("from b"))

	path.resume()
	deduptest.Fails(t, <-stops, dedup.ErrLost)
	deduptest.Fails(t, a.Finish(t.Context(), onceClaim, deduptest.Reply("from a")), dedup.ErrLost)
	deduptest.Fails(t, a.Finish(t.Context(), againClaim, deduptest.Reply("from a")), dedup.ErrLost)
	b.Expect(once, dedup.Interrupted)
	deduptest.Equal(t, b.Duplicate(again, dedup.Done).Answer(), deduptest.Reply("from b"))
	deduptest.Eventually(t, "the replica has rejoined", func() bool { return claims(t, a) })
}

func claims(t *testing.T, l *deduptest.Ledger) bool {
	_, _, err := l.Claim(t.Context(), deduptest.NewRequest(protocol.KindCall))
	return err == nil
}

func TestAReplicaThatClosesHandsOverAtOnce(t *testing.T) {
	t.Parallel()
	g := newGroup(t, server)
	a, b, req := g.join(), g.join(), deduptest.NewRequest(protocol.KindKey)
	a.Start(req)
	deduptest.Check(t, a.Close())
	b.Expect(req, dedup.Interrupted)
}

func TestAClaimWhoseAnswerIsLostIsTakenBack(t *testing.T) {
	t.Parallel()
	g := newGroup(t, server)
	a, path := g.joinByProxy()
	db, req := g.connect(), deduptest.NewRequest(protocol.KindKey)
	g.exec(`create table seen (state int);
		create function see() returns trigger language plpgsql as $$ begin insert into ` + g.schema + `.seen values (new.state); return new; end $$;
		create trigger see after insert on records for each row execute function see()`)

	deliver := path.cutAt(string(req.ID[:]))
	if _, _, err := a.Claim(t.Context(), req); err == nil || errors.Is(err, dedup.ErrFull) {
		t.Fatalf("Claim returned %v over a cut connection", err)
	}
	a.Expect(req, dedup.Absent)
	deliver() // the claim commits only now
	deduptest.Eventually(t, "the claim has come and gone", func() (undone bool) {
		deduptest.Check(t, db.QueryRow(t.Context(), `select exists (table seen) and not exists (table records)`).Scan(&undone))
		return undone
	})
	a.Complete(req, deduptest.Reply("paid"))
	a.AwaitStats(1, 0)
}

func TestAResultWhoseAnswerIsLostIsStillOurs(t *testing.T) {
	t.Parallel()
	a, path := newGroup(t, server).joinByProxy()
	req := deduptest.NewRequest(protocol.KindKey)
	claim := a.Start(req)
	path.cutAt("the reply")()
	deduptest.Check(t, a.Finish(t.Context(), claim, deduptest.Reply("the reply")))
	deduptest.Equal(t, a.Duplicate(req, dedup.Done).Answer(), deduptest.Reply("the reply"))
	a.AwaitStats(1, 0)
}

type syncBuffer struct {
	mu sync.Mutex
	bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.Buffer.Write(p)
}

func TestAnOutageLongerThanTheLeaseInterruptsNoLiveRun(t *testing.T) {
	t.Parallel()
	own := pgtest.New(t)
	g, log := newGroup(t, own), new(syncBuffer)
	a, b := g.open(g.url(), dedup.Options{Logger: slog.New(slog.NewTextHandler(log, nil))}), g.join()
	long, stops := watched(protocol.KindKey)
	ending, abandoned, refused := deduptest.NewRequest(protocol.KindKey), deduptest.NewRequest(protocol.KindKey), deduptest.NewRequest(protocol.KindKey)
	longClaim, endingClaim, abandonedClaim := a.Start(long), a.Start(ending), a.Start(abandoned)

	deduptest.Check(t, own.Crash())
	_, _, claimErr := a.Claim(t.Context(), refused)
	if claimErr == nil || errors.Is(claimErr, dedup.ErrFull) {
		t.Fatalf("Claim returned %v with the database down", claimErr)
	}
	finished := make(chan error, 1)
	go func() { finished <- a.Finish(t.Context(), endingClaim, deduptest.Reply("kept")) }()
	outage, cancel := context.WithTimeout(t.Context(), 5*time.Second)
	defer cancel()
	deduptest.Fails(t, a.Finish(outage, abandonedClaim, deduptest.Reply("given up")), context.DeadlineExceeded)

	deduptest.Check(t, own.Start())
	deduptest.Check(t, <-finished)
	c := g.join()
	c.Await(abandoned, dedup.Interrupted)
	c.Expect(long, dedup.Running)
	c.Expect(refused, dedup.Absent)
	deduptest.Check(t, a.Finish(t.Context(), longClaim, deduptest.Reply("kept")))
	deduptest.Equal(t, len(stops), 0)
	deduptest.Eventually(t, "the other replica is back too", func() bool { return claims(t, b) })

	deduptest.Check(t, a.Close())
	if said := log.String() + claimErr.Error(); strings.Contains(said, own.Password) || !strings.Contains(said, "cannot reach the ledger") {
		t.Errorf("want the outage logged, without the password; got %s", said)
	}
}

func TestAJumpOfTheDatabasesClockEndsNothing(t *testing.T) {
	t.Parallel()
	g := newGroup(t, server)
	a, db := g.open(g.url(), dedup.Options{Grace: 100 * time.Millisecond}), g.connect()
	g.join()
	done, running := a.Complete(deduptest.NewRequest(protocol.KindCall), deduptest.Reply("")), deduptest.NewRequest(protocol.KindCall)
	a.Start(running)
	for _, jump := range []string{"-1 hour", "1 hour"} {
		_, err := db.Exec(t.Context(), `update ledger set ticked = ticked + $1::text::interval`, jump)
		deduptest.Check(t, err)
		brief := deduptest.NewRequest(protocol.KindCall)
		brief.Remaining = time.Second
		a.Await(a.Complete(brief, deduptest.Reply("")), dedup.Absent)
	}
	a.Expect(done, dedup.Done)
	a.Expect(running, dedup.Running)
}

func TestANewerOrDamagedSchemaIsRefusedByName(t *testing.T) {
	t.Parallel()
	for sql, want := range map[string]string{
		"update ledger set format = 2": "it has format 2",
		"drop table records":           "it is damaged",
		"drop table ledger":            "it is damaged",
		"delete from ledger":           "it is damaged",
		"delete from origin":           "it is damaged",
	} {
		g := newGroup(t, server)
		deduptest.Check(t, g.join().Close())
		g.exec(sql)
		_, err := postgres.Open(t.Context(), g.url(), dedup.Options{})
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), g.schema) {
			t.Errorf("after %q Open failed with %v; want %q and the schema", sql, err, want)
		}
	}
}

func TestAWrongPasswordIsNotRepeated(t *testing.T) {
	t.Parallel()
	_, err := postgres.Open(t.Context(), strings.Replace(server.URL(), server.Password, "hunter2", 1), dedup.Options{})
	if err == nil || strings.Contains(err.Error(), "hunter2") || !strings.Contains(err.Error(), "password authentication failed") {
		t.Errorf("Open failed with %v", err)
	}
}
