package kv

import (
	"testing"
	"testing/synctest"

	"github.com/cockroachdb/pebble/v2"
)

// scriptedDB answers each offer of a compaction with what the test sends it.
type scriptedDB struct {
	pebble.DBForCompaction
	accepts chan bool
}

func (db scriptedDB) Schedule(pebble.CompactionGrantHandle) bool { return <-db.accepts }

// offering returns a scheduler whose first compaction has ended, and that is
// waiting to hear whether there is another.
func offering(t *testing.T) (*serialScheduler, chan<- bool) {
	s, db := new(serialScheduler), scriptedDB{accepts: make(chan bool)}
	s.Register(1, db)
	wantGrant(t, s, true)
	wantGrant(t, s, false)
	go s.Done()
	synctest.Wait()
	return s, db.accepts
}

func wantGrant(t *testing.T, s *serialScheduler, want bool) {
	t.Helper()
	synctest.Wait()
	if got, _ := s.TrySchedule(); got != want {
		t.Fatalf("granted: %v, want %v", got, want)
	}
}

func TestCompactionsRunOneAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, accepts := offering(t)
		accepts <- true
		wantGrant(t, s, false)
		go s.Done()
		accepts <- false
		wantGrant(t, s, true)
	})
}

func TestCompactionThatIsRefusedDuringAnOfferGetsAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, accepts := offering(t)
		wantGrant(t, s, false)
		accepts <- false
		accepts <- true
		wantGrant(t, s, false)
	})
}

func TestUnregisterWaitsForAnOfferAndEndsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, accepts := offering(t)
		returned := make(chan struct{}, 1)
		go func() { s.Unregister(); signal(returned) }()
		synctest.Wait()
		if len(returned) > 0 {
			t.Error("Unregister returned during a call to the database")
		}
		accepts <- true
		<-returned
		s.Done() // Another offer would block.
		wantGrant(t, s, false)
	})
}
