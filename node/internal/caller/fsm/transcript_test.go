package fsm

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/protocol"
)

// TestTranscripts plays the files in testdata. A line that begins with "call" makes
// a machine and starts it. Each line after that is an event, "=>", and all that the
// machine must do about it. The player answers Prepare, Send, Assess and Charge by
// itself, from the line's arguments.
//
//	call    [follow|cancel] [hedge|delivery|query] [key|send|step] [streaming] [fallbacks] [any-age] [no-deadline] [open=LEDGER]
//	link    [peer=P] [ledger=L] [former=L] [idempotent] [same] [timeout=D] [body=N] [age=D] [foreign] [next=N]
//	fail    CODE [no-address]        a dial or a write fails
//	accept  [running]
//	chunks  read=N [run=N]
//	refuse  CODE [ran=R] [attempt=N] [after=D]
//	result  [CODE ran=R] [attempt=N] [chunks=N] [run=N]
//	lose [CODE], overdue, supersede, break, wake, abort CODE
//	abandon [keep] [runs-again] [unlinked]
//	cleanup EVENT                    an event for the call that carries the CANCEL
//	confirm                          that call has ended
//
// Any line may also have left=D (a minute), random=F (0.5), failover and no-budget.
func TestTranscripts(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join("testdata", "*.txt"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no transcripts: %v", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			var p *player
			for i, line := range strings.Split(string(text), "\n") {
				event, want, _ := strings.Cut(line, "=>")
				words := strings.Fields(event)
				switch {
				case len(words) == 0 || words[0] == "#":
				case words[0] == "call":
					p = newPlayer(config(parse(words)), parse(words).has("no-deadline"))
				default:
					if got, want := p.play(words), strings.TrimSpace(want); got != want {
						t.Errorf("%s:%d: %s\n got: %s\nwant: %s", path, i+1, strings.Join(words, " "), got, want)
					}
				}
			}
		})
	}
}

// args are the words of a line. The first that is an error code is under "code".
type args map[string]string

func parse(words []string) args {
	a := args{}
	for _, word := range words[1:] {
		name, value, _ := strings.Cut(word, "=")
		a[name] = value
	}
	for _, code := range protocol.Codes() {
		if a.has(string(code)) {
			a["code"] = string(code)
		}
	}
	return a
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (a args) has(name string) bool {
	_, ok := a[name]
	return ok
}

func (a args) number(name string, otherwise uint64) uint64 {
	if !a.has(name) {
		return otherwise
	}
	return must(strconv.ParseUint(a[name], 10, 64))
}

func (a args) duration(name, otherwise string) time.Duration {
	return must(time.ParseDuration(cmp.Or(a[name], otherwise)))
}

func (a args) fault(otherwise protocol.Code) *protocol.Fault {
	code := cmp.Or(protocol.Code(a["code"]), otherwise)
	if code == "" {
		return nil
	}
	return &protocol.Fault{Code: code, Ran: cmp.Or(protocol.Ran(a["ran"]), protocol.RanNo), RetryAfter: protocol.ToMillis(a.duration("after", "0s"))}
}

// choose returns the choice whose name is among the arguments, or the zero value.
func choose[T any](a args, choices map[string]T) (chosen T) {
	for name, choice := range choices {
		if a.has(name) {
			return choice
		}
	}
	return chosen
}

// ledger is named by one letter.
func ledger(name string) protocol.ID { return protocol.ID{name[0]} }

func config(a args) Config {
	c := Config{
		Purpose: choose(a, map[string]Purpose{"follow": Follow, "cancel": Cancel}),
		Role:    choose(a, map[string]Role{"hedge": Hedge, "delivery": Delivery, "query": StatusQuery}),
		Kind:    choose(a, map[string]protocol.Kind{"key": protocol.KindKey, "step": protocol.KindKey, "send": protocol.KindSend}),
		Op:      "op", Step: a.has("step"), Streaming: a.has("streaming"), HasFallbacks: a.has("fallbacks"),
		Elsewhere: a.has("hedge"), AnyAge: a.has("any-age"),
	}
	switch {
	case a.has("open"):
		c.Earlier = Resume(Summary{Ledger: ledger(a["open"]), Sent: 1, Open: true, Durable: true}, false)
	case c.Role == StatusQuery:
		c.Earlier = Resume(Summary{Open: true}, false)
	}
	return c
}

// player drives a machine as a call would.
type player struct {
	m       Machine
	run     uint32
	read    uint64
	cleanup *player
}

func newPlayer(c Config, noDeadline bool) *player {
	p := &player{m: New(c)}
	p.m.Step(&Event{Kind: Started, NoDeadline: noDeadline})
	return p
}

func (p *player) play(words []string) string {
	if words[0] == "cleanup" {
		return p.cleanup.play(words[1:])
	}
	a := parse(words)
	var did []string
	for e := p.event(words[0], a); e != nil; {
		action := p.m.Step(e)
		did = append(did, p.describe(action)...)
		e = p.answer(action, a)
	}
	return cmp.Or(strings.Join(did, "; "), "wait")
}

func (p *player) event(name string, a args) *Event {
	response := &Event{Kind: Response, Run: p.run, Read: p.read}
	switch name {
	case "link":
		hello := &protocol.Hello{Ledger: ledger(cmp.Or(a["ledger"], "A"))}
		hello.Ops = []protocol.Op{{Name: "op", Idempotent: a.has("idempotent"), Timeout: protocol.ToMillis(a.duration("timeout", "0s"))}}
		if a.has("former") {
			hello.Former = hello.Former.Append(ledger(a["former"]))
		}
		return &Event{Kind: Linked, Peer: cmp.Or(a["peer"], "P"), Hello: hello, NewLink: !a.has("same"), BodySize: int(a.number("body", 0))}
	case "fail":
		return &Event{Kind: Failed, Fault: a.fault(""), NoAddress: a.has("no-address")}
	case "accept":
		return &Event{Kind: Accepted, Running: a.has("running"), Listening: true}
	case "wake":
		return &Event{Kind: BackedOff}
	case "abort":
		return &Event{Kind: Aborted, Fault: a.fault("")}
	case "abandon":
		return &Event{Kind: Abandoned, KeepRunning: a.has("keep"), RunsAgain: a.has("runs-again"), Listening: !a.has("unlinked")}
	case "confirm":
		return &Event{Kind: CancelEnded, Cleanup: &p.cleanup.m, Left: a.duration("left", "1m"), Run: p.run}
	case "chunks":
		p.m.Step(&Event{Kind: Accepted, Running: true, Listening: true})
		p.run, p.read = uint32(a.number("run", 1)), a.number("read", 0)
		response.Run, response.Read = p.run, p.read
	case "refuse", "result":
		response.Result = &protocol.Result{
			Fault: a.fault(""), Attempt: a.number("attempt", uint64(p.m.Sent())), Chunks: a.number("chunks", 0), Run: uint32(a.number("run", 0)),
		}
	case "lose":
		response.Lost = a.fault(protocol.Unreachable)
	case "overdue":
		response.Overdue = a.fault(protocol.Unreachable)
	case "supersede":
		response.Superseded = true
	case "break":
		response.Broken = ErrRunLost
	default:
		panic("no such event: " + name)
	}
	return response
}

// answer is the event that the action brings about at once, if any.
func (p *player) answer(action Action, a args) *Event {
	if action.Discard {
		p.run, p.read = 0, 0
	}
	switch action.Do { //nolint:exhaustive // the next line answers the others
	case SetTimeout:
		return &Event{Kind: Started}
	case Prepare:
		return &Event{Kind: Prepared, Foreign: a.has("foreign"), Age: a.duration("age", "0s"), Timeout: time.Minute}
	case Send:
		return &Event{Kind: Sent, Next: a.number("next", p.read)}
	case Assess:
		return &Event{Kind: Assessed, Left: a.duration("left", "1m"), Random: must(strconv.ParseFloat(cmp.Or(a["random"], "0.5"), 64)), Failover: a.has("failover")}
	case Charge:
		return &Event{Kind: Charged, Granted: !a.has("no-budget")}
	case StartCancel:
		p.cleanup = newPlayer(Config{Purpose: Cancel, Role: Cleanup, Op: "op", Kind: p.m.kind, Earlier: p.m.Attempts}, false)
	}
	return nil
}

func (p *player) describe(a Action) (did []string) {
	say := func(when bool, format string, args ...any) {
		if when {
			did = append(did, fmt.Sprintf(format, args...))
		}
	}
	and := func(when bool, format string, args ...any) {
		if when {
			did[len(did)-1] += " " + fmt.Sprintf(format, args...)
		}
	}
	say(a.Discard, "discard chunks")
	say(a.Leave, "leave")
	say(a.Announce, "announce")
	say(a.Rearm, "rearm")
	say(a.Do == Connect, "connect")
	say(a.Do == Charge, "charge")
	say(a.Do == SetTimeout, "timeout %v", a.Timeout)
	say(a.Do == StartCancel, "start cancel")

	frames := map[protocol.Type]string{protocol.TypeRequest: "REQUEST", protocol.TypeAttach: "ATTACH", protocol.TypeCancel: "CANCEL"}
	say(a.Do == Send, "%s to %c", frames[a.Frame], a.Ledger[0])
	and(a.Attempt > 0, "attempt=%d", a.Attempt)
	and(a.Elsewhere, "elsewhere")
	and(a.NoTime, "no-time")
	and(a.Doublings > 0, "timeout×%d", 1<<a.Doublings)

	say(a.Do == BackOff, "back off %v", a.Delay)
	and(a.WakeOnLink, "or until a link")

	if o := p.m.Outcome(); a.Do == End {
		code := protocol.Code("ok")
		if o.Fault != nil {
			code = o.Fault.Code
		}
		say(true, "end %s ran=%s", string(code), o.Ran)
		say(o.Forget == Drop, "drop")
		say(o.Forget == Bury, "bury")
	}
	return did
}

func TestBackoffIsFullJitterUpToItsCap(t *testing.T) {
	for n, ceiling := 1, backoffBase; n < 100; n, ceiling = n+1, min(2*ceiling, MaxBackoff) {
		if least, middle := fullJitter(n, 0), fullJitter(n, 0.5); least != 0 || middle != ceiling/2 {
			t.Errorf("after %d errors the waits begin at %v and centre on %v, not on %v", n, least, middle, ceiling/2)
		}
	}
}
