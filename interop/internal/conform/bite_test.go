package conform

import (
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wilco-p2p/wilco/interop/internal/gotestee"
	"github.com/wilco-p2p/wilco/interop/internal/testee"
)

const otherID = "0123456789abcdef0123456789abcdef"

// mutants are the Go node behind rewrites that break one rule. A rewrite reads
// "in|out NAME CONDITIONS | CHANGES", and with no changes drops what it matches.
var mutants = []struct {
	flaw     string
	rewrites []string
	inCase   string
	want     string // in the failure
}{
	// Receivers.
	{"runs a duplicate", []string{"in REQUEST attempt=2 id=$x | id=" + otherID, "out RESULT id=" + otherID + " | id=$x replayed=true"},
		"replays an idempotent operation too", "a handler started that should not have"},
	{"drops what it should bury", []string{"in FORGET bury=$x | drop=$x bury="}, "a buried record", "a handler started"},
	{"forgets keys", []string{"in REQUEST | kind=0"}, "ignores FORGET for a key", "replayed"},
	{"ignores the fingerprint", []string{"in REQUEST attempt=1 body=hi op=echo | op=block"}, "refuses another body", "got code"},
	{"serves any ledger", []string{"out HELLO ledger=$own | version=1", "in REQUEST | ledger=$own"}, "for another ledger", "got code"},
	{"takes any stamp", []string{"out HELLO stamp=$made | version=1", "in REQUEST | stamp=$made"}, "cannot have made", "got code"},
	{"ignores hops", []string{"in REQUEST | hops=1"}, "no hops left", "got code"},
	{"keeps no tombstone", []string{"in CANCEL | remaining=0", "out RESULT code=not_found | code=cancelled"}, "overtakes its REQUEST", "attempt=1: got code"},
	{"loses the cancel's reason", []string{"in CANCEL | reason="}, "a cancel reaches the child", "got reason"},
	{"says that a failure did not run", []string{"out RESULT code=failed | ran=no"}, "a child's refusal", "got ran"},
	{"answers the wrong attempt", []string{"out RESULT | attempt=1"}, "replies to a request", "got attempt"},
	{"answers the wrong asker", []string{"out ACCEPTED | asker=5"}, "accepts a slow request", "L8"},
	{"resumes from the start", []string{"in ATTACH | next=0", "in ACK |"}, "resumes a running stream", "never CHUNK: it came"},
	{"keeps no time back from a child", []string{"out REQUEST | remaining=49000"}, "a child inherits", "got remaining"},
	{"starts a new trace", []string{"out REQUEST | traceparent="}, "a child inherits", "got traceparent"},
	{"answers no PING", []string{"out PONG |"}, "a stalled body", "await PONG nonce=7: it did not come"},
	{"ignores a key's metadata", []string{"in REQUEST | kind=0"}, "a key with other metadata", "ran=unknown asker=2: it did not come"},
	{"says that other metadata did not run", []string{"out RESULT code=conflict | ran=no"}, "a key with other metadata", "got ran"},
	{"compares every header", []string{`in REQUEST meta~date:2 | meta={"date":"2"}`}, "compares only the credentials", "replayed=true: got code"},
	{"compares no header", []string{`in REQUEST | meta={"http.authorization":"a"}`}, "compares only the credentials", "ran=unknown: got code"},
	{"cancels another's run", []string{"in CANCEL | content.meta="}, "with other content", "asker=3: got"},
	{"replays to any ATTACH", []string{"in ATTACH | content.meta="}, "the record's own content", "body=: got code"},
	{"repeats a step's name", []string{"out done code=conflict | code= ran="}, "succeeds once in a run", "got code"},
	{"says no of a step's conflict", []string{"out done code=conflict | ran=no"}, "a step's conflict", "got ran"},
	{"ignores elsewhere", []string{"in REQUEST | elsewhere=false"}, "may have started elsewhere", "op=charge: it came"},
	{"forgets its steps when it says try later", []string{"out RESULT code=busy | ran=no"}, "after a step", "got ran"},

	// Callers.
	{"retries under a new ID", []string{"out REQUEST attempt=2 | id=" + otherID}, "sends again when the link is lost", "id!=$x: it came"},
	{"renews its deadline", []string{"out REQUEST | remaining=60000"}, "after each retryable refusal", "got remaining"},
	{"ignores retry_after", []string{"in RESULT code=busy | retry_after=0"}, "waits for retry_after", "it came"},
	{"retries a failure", []string{"in RESULT code=failed | code=busy ran=no"}, "after a handler's error", "ran=yes: it did not come"},
	{"follows a peer to its new ledger", []string{"in HELLO | ledger=" + otherID}, "an unanswered request to a new ledger", "ran=unknown: it did not come"},
	{"says no without proof", []string{"out done ran=unknown | ran=no"}, "went unanswered", "got ran"},
	{"gives up on a silent handler", []string{"in ACCEPTED |"}, "waits for a silent handler", "it came"},
	{"splices two runs", []string{"in CHUNK | run=7", "in RESULT | run=7"}, "no reply of another run", "got code"},
	{"takes another's answer", []string{"in RESULT asker>0 | asker=0"}, "answers that it does not expect", "got data"},
	{"acknowledges what is unread", []string{"in call | pause=false"}, "acknowledges what was read", "it came"},
	{"drops a record that a duplicate may reach", []string{"out FORGET bury=$x | drop=$x bury="}, "that it sent twice", "it came"},
	{"ignores the body limit", []string{"in HELLO | limits.body=0"}, "at the receiver's limit", "ran=no: it did not come"},
	{"gives another's content", []string{"out CANCEL | content.meta=32*ab"}, "no other content", "it came"},
	{"stamps a REQUEST when it queues", []string{"out REQUEST stamp=$first | hops=16", "out REQUEST | stamp=$first"}, "a small REQUEST", "stamp=77 remaining<59001: it did not come"},
	{"times a REQUEST when it queues", []string{"out REQUEST | remaining=60000"}, "a large REQUEST", "stamp=77 remaining<59001: it did not come"},
	{"sends a call that is over", []string{"out REQUEST op=work | op=brief"}, "a large REQUEST", "op=brief: it came"},
	{"goes by the first HELLO's idempotence", []string{`in HELLO | ops=[{"name":"work","idempotent":true}]`}, "that each attempt went to", "ran=unknown: it did not come"},
	{"moves to a renewed ledger", []string{"out REQUEST attempt=2 | ledger=$renewed", "in HELLO former!= ledger=$renewed | version=1"}, "renewed ledger's new ID", "it came"},
	{"trusts an old refusal of a key", []string{"out done ran=unknown | ran=no"}, "of a key after a wait", "got ran"},
	{"goes by a key's last refusal alone", []string{"in RESULT code=busy | ran=no"}, `of a key after a "try later"`, "got ran"},
	{"makes up stamps", []string{"out REQUEST | stamp=3"}, "makes a call", "P5"},
}

func nameOf(item any) string {
	switch item := item.(type) {
	case *frame:
		return item.Header.Type().String()
	case *testee.Event:
		return item.Event
	default:
		return item.(*testee.Command).Do
	}
}

func rewriter(t *testing.T, rewrites []string) tamperFunc {
	var mu sync.Mutex
	seen := vars{}
	return func(item any, fromTestee bool) bool {
		mu.Lock()
		defer mu.Unlock()
		for _, rewrite := range rewrites {
			left, right, _ := strings.Cut(rewrite, "|")
			words, conditions := splitArgs(left)
			_, changes := splitArgs(right)
			if (words[0] == "out") != fromTestee || words[1] != nameOf(item) ||
				seen.match(item, conditions, false) != nil || seen.match(item, conditions, true) != nil {
				continue
			}
			if err := seen.fill(item, changes); err != nil {
				t.Error(err)
			}
			return len(changes) > 0
		}
		return true
	}
}

func TestTheRunnerCatchesBrokenPeers(t *testing.T) {
	all := mustCases(t)
	var running errgroup.Group // They mostly wait, so more run at once than t.Parallel would allow.
	running.SetLimit(8)
	for _, m := range mutants {
		running.Go(func() error {
			t.Run(m.flaw, func(t *testing.T) {
				r := Result{Case: findCase(t, all, m.inCase)}
				for try := range 3 { // A busy machine can fail it for another reason, or delay the flaw.
					runner := Runner{
						Command: gotestee.Command(), Stderr: os.Stderr, tamper: rewriter(t, m.rewrites),
						Patience: 4 * time.Second << try, settle: defaultSettle << (2 * try),
					}
					if err := runner.pass(t.Context(), []*Result{&r}, 1); err != nil {
						t.Fatal(err)
					}
					if r.Err != nil && strings.Contains(r.Err.Error(), m.want) {
						return
					}
				}
				t.Errorf("want a failure with %q, got: %s", m.want, r.Report(true))
			})
			return nil
		})
	}
	if err := running.Wait(); err != nil {
		t.Error(err)
	}
}

// No rewrite of frames can fix the Go node's silence limit. But if the path grows
// long only once a call waits, the node has just the limit of a peer that never measures.
func TestTheRunnerCatchesAFixedSilenceLimit(t *testing.T) {
	t.Parallel()
	c := findCase(t, mustCases(t), "whose round trip is")
	lag, rest := c.steps[0], c.steps[1:]
	c.steps = slices.Insert(slices.Clone(rest), slices.IndexFunc(rest, func(s step) bool { return s.name == "ACCEPTED" }), lag)
	for range 3 { // On a busy machine the handshake is slow, and the limit follows it.
		r := Result{Case: c}
		if err := (Runner{Command: gotestee.Command(), Stderr: os.Stderr}).pass(t.Context(), []*Result{&r}, 1); err != nil {
			t.Fatal(err)
		}
		if errors.Is(r.Err, errClosed) {
			return
		}
		t.Log(r.Report(true))
	}
	t.Error("the case did not see the link close")
}

func findCase(t *testing.T, all []*Case, part string) *Case {
	t.Helper()
	i := slices.IndexFunc(all, func(c *Case) bool { return strings.Contains(c.String(), part) })
	if i < 0 {
		t.Fatalf("there is no case %q", part)
	}
	return all[i]
}
