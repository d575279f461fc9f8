//go:build all

package postgres_test

import (
	"testing"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/dedup/deduptest"
	"github.com/wilco-p2p/wilco/dedup/postgres/pgtest"
	"github.com/wilco-p2p/wilco/protocol"
)

func TestAReplicaThatIsCutOffStopsItsHandlersUntold(t *testing.T) {
	t.Parallel()
	g := newGroup(t, server)
	a, path := g.joinByProxy()
	b := g.join()
	once, onceStops := watched(protocol.KindKey)
	again, againStops := watched(protocol.KindKey)
	again.Idempotent = true
	claim := a.Start(once)
	a.Start(again)

	path.pause()
	deduptest.Fails(t, <-onceStops, dedup.ErrLost)
	deduptest.Fails(t, <-againStops, dedup.ErrLost)
	deduptest.Fails(t, a.Interrupt(t.Context(), claim), dedup.ErrLost) // without waiting for the database
	b.Await(once, dedup.Interrupted)
	b.Await(again, dedup.Interrupted)
}

func TestAnOutageStopsOnlyTheHandlersThatCanStartAgain(t *testing.T) {
	t.Parallel()
	own := pgtest.New(t)
	l := newGroup(t, own).join()
	once, onceStops := watched(protocol.KindKey)
	again, againStops := watched(protocol.KindKey)
	again.Idempotent = true
	onceClaim, againClaim := l.Start(once), l.Start(again)

	deduptest.Check(t, own.Stop())
	deduptest.Fails(t, <-againStops, dedup.ErrLost)
	deduptest.Check(t, own.Start())
	deduptest.Check(t, l.Interrupt(t.Context(), againClaim))
	deduptest.Check(t, l.Finish(t.Context(), onceClaim, deduptest.Reply("kept")))
	deduptest.Equal(t, l.Start(again).Again, true)
	deduptest.Equal(t, len(onceStops), 0)
}

func TestALockThatHoldsUpEveryHeartbeatLosesNoWork(t *testing.T) {
	t.Parallel()
	g := newGroup(t, server)
	l := g.join()
	once, onceStops := watched(protocol.KindKey)
	again, againStops := watched(protocol.KindKey)
	again.Idempotent = true
	claim := l.Start(once)
	l.Start(again)

	maintenance, err := g.connect().Begin(t.Context())
	deduptest.Check(t, err)
	_, err = maintenance.Exec(t.Context(), `lock table records`)
	deduptest.Check(t, err)
	deduptest.Fails(t, <-againStops, dedup.ErrLost) // so a lease has passed
	deduptest.Check(t, maintenance.Rollback(t.Context()))
	deduptest.Check(t, l.Finish(t.Context(), claim, deduptest.Reply("kept")))
	deduptest.Equal(t, len(onceStops), 0)
}
