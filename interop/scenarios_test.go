package interop

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/interop/internal/gotestee"
	"github.com/wilco-p2p/wilco/interop/internal/testee"
)

const patience = time.Minute

func TestMain(m *testing.M) {
	gotestee.MainIfChild()
	m.Run()
}

func TestGoCallsGoAcrossACut(t *testing.T) {
	t.Parallel()
	testCut(t, gotestee.Command(), gotestee.Command())
}

func TestAChainOfGoNodesSharesDeadlineTraceAndCancel(t *testing.T) {
	t.Parallel()
	testChain(t, gotestee.Command(), gotestee.Command(), gotestee.Command())
}

// testCut silences the path under a plain call and a stream, whose results are
// then lost, and starts a third call, whose request is lost.
func testCut(t *testing.T, callerCommand, receiverCommand []string) {
	caller := start(t, callerCommand)
	receiver := start(t, receiverCommand, caller.Peer)
	path := newProxy(t, receiver.Process, 0)
	large := bytes.Repeat([]byte("wilco\x00\xff"), 20_000)

	caller.call(testee.Command{ID: "plain", To: path.addr, Op: "block", Body: large})
	plain := receiver.next("start", "")
	caller.call(testee.Command{ID: "stream", To: path.addr, Op: "stream", Body: asJSON(t, testee.Stream{Count: 3, Size: 2, Then: "block"})})
	stream := receiver.next("start", "")
	for i := range byte(3) {
		caller.expectData("stream", []byte{i, i})
	}

	path.cut.Store(true)
	receiver.send(testee.Command{Do: "release", ID: plain.ID})
	receiver.send(testee.Command{Do: "release", ID: stream.ID})
	caller.call(testee.Command{ID: "late", To: path.addr, Op: "echo", Body: []byte("late")})
	select {
	case <-path.redialled:
	case <-time.After(patience):
		t.Fatal("the caller did not dial again")
	}
	path.cut.Store(false)

	caller.expectData("plain", large)
	caller.expectData("late", []byte("late"))
	for _, id := range []string{"plain", "stream", "late"} {
		if done := caller.next("done", id); done.Code != "" {
			t.Errorf("%s: %+v", id, done)
		}
	}
	if late := receiver.next("start", ""); late.Op != "echo" {
		t.Errorf("a handler started twice: %+v", late)
	}
	caller.expectNoMore()
	receiver.expectNoMore()
}

func testChain(t *testing.T, firstCommand, middleCommand, lastCommand []string) {
	const trace = "0af7651916cd43dd8448eb211c80319c"
	first := start(t, firstCommand)
	middle := start(t, middleCommand, first.Peer)
	last := start(t, lastCommand, middle.Peer)
	call := testee.Command{
		ID: "cancelled", To: middle.address(), Op: "forward", Body: asJSON(t, testee.Forward{To: last.address(), Op: "block"}),
		TimeoutMS: 100_000, TraceParent: "00-" + trace + "-b7ad6b7169203331-01",
	}

	first.call(call)
	parent, child := middle.next("start", ""), last.next("start", "")
	if parent.RemainingMS > 100_000 || child.RemainingMS > 80_000 || child.RemainingMS < 40_000 {
		t.Errorf("of 100 s, the parent had %v ms and the child %v ms", parent.RemainingMS, child.RemainingMS)
	}
	if parent.Hops != 16 || child.Hops != 15 || !strings.Contains(parent.TraceParent, trace) || !strings.Contains(child.TraceParent, trace) {
		t.Errorf("want hops 16 and 15 in the trace %s, got %+v and %+v", trace, parent, child)
	}
	first.send(testee.Command{Do: "cancel", ID: call.ID, Reason: "no longer needed"})
	if stop := last.next("stop", child.ID); stop.Reason != "no longer needed" {
		t.Errorf("the child was told: %+v", stop)
	}
	if done := first.next("done", call.ID); done.Code != "cancelled" || done.Ran == "no" {
		t.Errorf("the cancelled call ended: %+v", done)
	}

	// Nobody cancels this one, and nothing but the first caller's deadline can end it.
	call.ID, call.TimeoutMS = "expired", 10_000
	first.call(call)
	last.next("stop", last.next("start", "").ID)
	if done := first.next("done", call.ID); done.Code == "" || done.Ran != "yes" {
		t.Errorf("the expired call ended: %+v", done)
	}
}

// A peer is a testee that fails the test when it does not do as expected.
type peer struct {
	*testee.Process
	t *testing.T
}

func start(t *testing.T, command []string, allow ...string) peer {
	t.Helper()
	p, err := testee.Start(context.WithoutCancel(t.Context()), command, testee.Settings{Allow: allow}, os.Stderr)
	must(t, err)
	t.Cleanup(func() { must(t, p.Close()) })
	return peer{p, t}
}

func (p peer) address() string { return p.Addr + "/p2p/" + p.Peer }

func (p peer) send(c testee.Command) { must(p.t, p.Send(c)) }

func (p peer) call(c testee.Command) {
	c.Do = "call"
	p.send(c)
}

// next waits for an event, for any ID if id is empty.
func (p peer) next(event, id string) *testee.Event {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	defer cancel()
	e, err := p.Events.Take(ctx, func(e *testee.Event) bool { return e.Event == event && (id == "" || e.ID == id) })
	if err != nil {
		p.t.Errorf("waiting for %s %s: %v", event, id, err)
		p.expectNoMore()
		p.t.FailNow()
	}
	return e
}

func (p peer) expectData(id string, want []byte) {
	p.t.Helper()
	if got := p.next("data", id).Data; !bytes.Equal(got, want) {
		p.t.Errorf("%s: got %.20q (%d bytes), want %.20q (%d bytes)", id, got, len(got), want, len(want))
	}
}

// expectNoMore ends the testee, and so sees all that it had to say.
func (p peer) expectNoMore() {
	p.t.Helper()
	must(p.t, p.Close())
	if e, err := p.Events.Take(p.t.Context(), func(*testee.Event) bool { return true }); err == nil {
		e.Data = e.Data[:min(len(e.Data), 20)]
		p.t.Errorf("an unexpected event: %+v", e)
	}
}

func asJSON(t *testing.T, v any) []byte {
	b, err := json.Marshal(v)
	must(t, err)
	return b
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
