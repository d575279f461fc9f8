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
	. "github.com/wilco-p2p/wilco/dedup/deduptest"
	"github.com/wilco-p2p/wilco/dedup/postgres"
	"github.com/wilco-p2p/wilco/dedup/postgres/pgtest"
	"github.com/wilco-p2p/wilco/protocol"
)

func TestPostgres(t *testing.T) {
	t.Parallel()
	Run(t, Store{RealTime: true, Open: func(t *testing.T, o dedup.Options) *dedup.Ledger {
		l, err := postgres.Open(t.Context(), newGroup(t, server).url(), o)
		Check(t, err)
		return l
	}})
}

func TestReplicasThatRaceStartEachRequestOnce(t *testing.T) {
	t.Parallel()
	g := newGroup(t, server)
	replicas := make([]*Ledger, 3)
	var wg sync.WaitGroup
	for i := range replicas {
		wg.Go(func() { replicas[i] = g.join() })
	}
	wg.Wait()
	Equal(t, []protocol.ID{replicas[1].ID(), replicas[2].ID()}, []protocol.ID{replicas[0].ID(), replicas[0].ID()})

	var starts atomic.Int32
	for range 500 {
		req := NewRequest(protocol.KindKey)
		for _, l := range replicas {
			wg.Go(func() {
				claim, rec, err := l.Claim(t.Context(), req)
				if err == nil && rec == nil {
					starts.Add(1)
					err = l.Finish(t.Context(), claim, Reply(req.ID.String()))
				}
				rec, waitErr := l.Wait(t.Context(), req.Key)
				if err = errors.Join(err, waitErr); err != nil || string(rec.Answer().Body) != req.ID.String() {
					t.Errorf("got %+v, %v", rec, err)
				}
			})
		}
	}
	wg.Wait()
	Equal(t, starts.Load(), 500)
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
		Check(t, err)
		Equal(t, rec.State, dedup.Running)
		Equal[error](t, <-stops, &protocol.Fault{Code: protocol.Cancelled, Ran: protocol.RanYes, Message: reason})
		Check(t, a.Finish(t.Context(), claim, Reply("done all the same")))
		b.Expect(req, dedup.Done)
	}
}

func TestAPausedReplicaCannotOverwriteWhatWasDecided(t *testing.T) {
	t.Parallel()
	g := newGroup(t, server)
	a, path := g.joinByProxy()
	b := g.join()
	once, stops := watched(protocol.KindKey)
	again := NewRequest(protocol.KindKey)
	again.Idempotent = true
	onceClaim, againClaim := a.Start(once), a.Start(again)

	path.pause()
	b.Await(once, dedup.Interrupted)
	b.Await(again, dedup.Interrupted)
	b.Complete(again, Reply("from b"))

	path.resume()
	Fails(t, <-stops, dedup.ErrLost)
	Fails(t, a.Finish(t.Context(), onceClaim, Reply("from a")), dedup.ErrLost)
	Fails(t, a.Finish(t.Context(), againClaim, Reply("from a")), dedup.ErrLost)
	b.Expect(once, dedup.Interrupted)
	Equal(t, b.Duplicate(again, dedup.Done).Answer(), Reply("from b"))
	Eventually(t, "the replica has rejoined", func() bool { return claims(t, a) })
}

func claims(t *testing.T, l *Ledger) bool {
	_, _, err := l.Claim(t.Context(), NewRequest(protocol.KindCall))
	return err == nil
}

func TestAReplicaThatClosesHandsOverAtOnce(t *testing.T) {
	t.Parallel()
	g := newGroup(t, server)
	a, b, req := g.join(), g.join(), NewRequest(protocol.KindKey)
	a.Start(req)
	Check(t, a.Close())
	b.Expect(req, dedup.Interrupted)
}

func TestAClaimWhoseAnswerIsLostIsTakenBack(t *testing.T) {
	t.Parallel()
	g := newGroup(t, server)
	a, path := g.joinByProxy()
	db, req := g.connect(), NewRequest(protocol.KindKey)
	g.exec(`create table seen (state int);
		create function see() returns trigger language plpgsql as $$ begin insert into ` + g.schema + `.seen values (new.state); return new; end $$;
		create trigger see after insert on records for each row execute function see()`)

	deliver := path.cutAt(string(req.ID[:]))
	if _, _, err := a.Claim(t.Context(), req); err == nil || errors.Is(err, dedup.ErrFull) {
		t.Fatalf("Claim returned %v over a cut connection", err)
	}
	a.Expect(req, dedup.Absent)
	deliver() // the claim commits only now
	Eventually(t, "the claim has come and gone", func() (undone bool) {
		Check(t, db.QueryRow(t.Context(), `select exists (table seen) and not exists (table records)`).Scan(&undone))
		return undone
	})
	a.Complete(req, Reply("paid"))
	a.AwaitStats(1, 0)
}

func TestAResultWhoseAnswerIsLostIsStillOurs(t *testing.T) {
	t.Parallel()
	a, path := newGroup(t, server).joinByProxy()
	req := NewRequest(protocol.KindKey)
	claim := a.Start(req)
	path.cutAt("the reply")()
	Check(t, a.Finish(t.Context(), claim, Reply("the reply")))
	Equal(t, a.Duplicate(req, dedup.Done).Answer(), Reply("the reply"))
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
	ending, abandoned, refused := NewRequest(protocol.KindKey), NewRequest(protocol.KindKey), NewRequest(protocol.KindKey)
	longClaim, endingClaim, abandonedClaim := a.Start(long), a.Start(ending), a.Start(abandoned)

	Check(t, own.Crash())
	_, _, claimErr := a.Claim(t.Context(), refused)
	if claimErr == nil || errors.Is(claimErr, dedup.ErrFull) {
		t.Fatalf("Claim returned %v with the database down", claimErr)
	}
	finished := make(chan error, 1)
	go func() { finished <- a.Finish(t.Context(), endingClaim, Reply("kept")) }()
	outage, cancel := context.WithTimeout(t.Context(), 5*time.Second)
	defer cancel()
	Fails(t, a.Finish(outage, abandonedClaim, Reply("given up")), context.DeadlineExceeded)

	Check(t, own.Start())
	Check(t, <-finished)
	c := g.join()
	c.Await(abandoned, dedup.Interrupted)
	c.Expect(long, dedup.Running)
	c.Expect(refused, dedup.Absent)
	Check(t, a.Finish(t.Context(), longClaim, Reply("kept")))
	Equal(t, len(stops), 0)
	Eventually(t, "the other replica is back too", func() bool { return claims(t, b) })

	Check(t, a.Close())
	if said := log.String() + claimErr.Error(); strings.Contains(said, own.Password) || !strings.Contains(said, "cannot reach the ledger") {
		t.Errorf("want the outage logged, without the password; got %s", said)
	}
}

func TestAJumpOfTheDatabasesClockEndsNothing(t *testing.T) {
	t.Parallel()
	g := newGroup(t, server)
	a, db := g.open(g.url(), dedup.Options{Grace: 100 * time.Millisecond}), g.connect()
	g.join()
	done, running := a.Complete(NewRequest(protocol.KindCall), Reply("")), NewRequest(protocol.KindCall)
	a.Start(running)
	for _, jump := range []string{"-1 hour", "1 hour"} {
		_, err := db.Exec(t.Context(), `update ledger set ticked = ticked + $1::text::interval`, jump)
		Check(t, err)
		brief := NewRequest(protocol.KindCall)
		brief.Remaining = time.Second
		a.Await(a.Complete(brief, Reply("")), dedup.Absent)
	}
	a.Expect(done, dedup.Done)
	a.Expect(running, dedup.Running)
}

func TestRenewShutsOutReplicasWithTheOldID(t *testing.T) {
	t.Parallel()
	g := newGroup(t, server)
	old := g.join()
	done := old.Complete(NewRequest(protocol.KindKey), Reply("kept"))
	running, stops := watched(protocol.KindKey)
	old.Start(running)
	id, err := postgres.Renew(t.Context(), g.url())
	Check(t, err)
	Equal(t, claims(t, old), false)
	Fails(t, <-stops, dedup.ErrLost)

	renewed := g.join()
	Equal(t, []bool{renewed.ID() == id, old.ID() == id}, []bool{true, false})
	renewed.Expect(done, dedup.Done)
	renewed.Await(running, dedup.Interrupted)
}

func TestANewerOrDamagedSchemaIsRefusedByName(t *testing.T) {
	t.Parallel()
	for sql, want := range map[string]string{
		"update ledger set format = 2": "it has format 2",
		"drop table records":           "it is damaged",
		"drop table ledger":            "it is damaged",
		"delete from ledger":           "it is damaged",
	} {
		g := newGroup(t, server)
		Check(t, g.join().Close())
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
