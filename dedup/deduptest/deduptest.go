// Package deduptest is the test suite that every store of a ledger must pass.
package deduptest

import (
	"errors"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/protocol"
)

// Store says how to test a store.
type Store struct {
	// Open returns an empty ledger, which the suite closes.
	Open func(t *testing.T, options dedup.Options) *dedup.Ledger
	// RealTime is for a store that cannot run under testing/synctest.
	RealTime bool
}

// Run runs the suite.
func Run(t *testing.T, store Store) {
	for name, test := range map[string]func(*testing.T, opener){
		"a duplicate sees the run and then its result": duplicateReplays,
		"concurrent claims have one winner":            oneWinner,
		"callers do not share records":                 callersAreApart,
		"a claim ends only once":                       endsOnce,
		"a released request runs again":                releasedRunsAgain,
		"an interrupted run waits for its operator":    interruptedIsResolved,
		"an interrupted idempotent run starts again":   idempotentRunsAgain,
		"a cancel that comes first stops the start":    cancelComesFirst,
		"a cancel racing a claim has one winner":       cancelRacesClaim,
		"a cancel of another request changes nothing":  cancelOfAnother,
		"Wait returns when the run ends":               waitFollowsRun,
		"FORGET drops and buries, but not keys":        forgetFollowsKind,
		"records last as long as their kind says":      recordsExpire,
		"a sweep removes any number of records":        sweepTakesAll,
		"a full ledger refuses only new work":          fullRefusesNewWork,
		"large replies fill the quota of bytes":        bytesAreLimited,
		"a closed ledger says so":                      closedSaysSo,
	} {
		run := func(t *testing.T) {
			test(t, func(options dedup.Options) *Ledger { return Wrap(t, store.Open(t, options)) })
		}
		t.Run(name, func(t *testing.T) {
			if store.RealTime {
				t.Parallel()
				run(t)
			} else {
				synctest.Test(t, run)
			}
		})
	}
}

type opener func(dedup.Options) *Ledger

// Ledger adds steps that fail the test if they go wrong.
type Ledger struct {
	*dedup.Ledger
	t testing.TB
}

// Wrap closes l when the test ends.
func Wrap(t testing.TB, l *dedup.Ledger) *Ledger {
	t.Cleanup(func() { Check(t, l.Close()) })
	return &Ledger{l, t}
}

// NewRequest is a request with a new ID and a minute to run.
func NewRequest(kind protocol.Kind) *dedup.Request {
	return &dedup.Request{
		Key: dedup.Key{Caller: "12D3KooWD3eckifWpRn9wQpMG9R9hX3sD158z7EqHWmweQAJU5SA", ID: protocol.NewID()},
		Op:  "pay", Fingerprint: protocol.NewFingerprint("pay", nil), Kind: kind, Remaining: time.Minute,
	}
}

// Reply is a successful outcome.
func Reply(body string) *dedup.Outcome { return &dedup.Outcome{Body: []byte(body)} }

// Start claims req, which must be free.
func (l *Ledger) Start(req *dedup.Request) dedup.Claim {
	l.t.Helper()
	claim, rec, err := l.Claim(l.t.Context(), req)
	if rec != nil || err != nil {
		l.t.Fatalf("Claim found %+v, %v; want the run", rec, err)
	}
	return claim
}

// Complete claims req and finishes it.
func (l *Ledger) Complete(req *dedup.Request, outcome *dedup.Outcome) *dedup.Request {
	l.t.Helper()
	Check(l.t, l.Finish(l.t.Context(), l.Start(req), outcome))
	return req
}

// Duplicate claims req, which must find a record in the given state.
func (l *Ledger) Duplicate(req *dedup.Request, want dedup.State) *dedup.Record {
	l.t.Helper()
	_, rec, err := l.Claim(l.t.Context(), req)
	if err != nil || rec == nil || rec.State != want {
		l.t.Fatalf("Claim found %+v, %v; want a record that is %v", rec, err, want)
	}
	return rec
}

// State looks up req.
func (l *Ledger) State(req *dedup.Request) dedup.State {
	l.t.Helper()
	rec, err := l.Lookup(l.t.Context(), req.Key)
	Check(l.t, err)
	if rec == nil {
		return dedup.Absent
	}
	return rec.State
}

// Expect checks the state of req's record.
func (l *Ledger) Expect(req *dedup.Request, want dedup.State) {
	l.t.Helper()
	if got := l.State(req); got != want {
		l.t.Fatalf("the record is %v; want %v", got, want)
	}
}

// Await waits for req's record to reach a state.
func (l *Ledger) Await(req *dedup.Request, want dedup.State) {
	l.t.Helper()
	Eventually(l.t, "the record is "+want.String(), func() bool { return l.State(req) == want })
}

// AwaitStats waits for the counts of records and of interrupted ones.
func (l *Ledger) AwaitStats(records, interrupted int) {
	l.t.Helper()
	Eventually(l.t, "the counts are right", func() bool {
		s := l.Stats()
		return s.Records == records && s.Interrupted == interrupted && (s.Bytes == 0) == (records == 0)
	})
}

// Eventually waits up to a minute for something that announces itself in no other way.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// Check fails the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Fails fails the test unless err is want.
func Fails(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v; want %v", err, want)
	}
}

// Equal fails the test unless got is deeply equal to want.
func Equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v; want %+v", got, want)
	}
}

func answers(t *testing.T, rec *dedup.Record, code protocol.Code, ran protocol.Ran) {
	t.Helper()
	if f := rec.Answer().Fault; f == nil || f.Code != code || f.Ran != ran {
		t.Fatalf("the answer is %#v; want %s, ran %s", f, code, ran)
	}
}
