package monitor_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/monitor"
	"github.com/wilco-p2p/wilco/protocol"
)

var plain monitor.Config

func TestATraceReachesAsFarAsInspectIsGranted(t *testing.T) {
	const whole = "0:a>b failed, 1:b>c failed, 2:c>d failed began"
	for name, c := range map[string]struct{ b, c, d, want string }{
		"each to its caller": {"a", "b", "c", whole},
		"all to the asker":   {"a", "a", "a", whole},
		"mixed":              {"a", "a", "c", whole},
		"the last refuses":   {"a", "b", "", whole + ", gap d denied"},
		"the middle refuses": {"a", "", "c", "0:a>b failed, 1:b>c failed, gap c denied"},
		"nobody":             {"", "", "", "0:this node>b failed, gap b denied"},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, "a b c d", func(t *testing.T, w *world) {
				w.start("a", "", "", plain)
				w.start("b", "a", c.b, plain)
				w.start("c", "b", c.c, plain)
				w.start("d", "c", c.d, plain)
				equal(t, outline(w.trace("a", w.call("a", "b c d fail boom"))), c.want)
			})
		})
	}
}

func threeInARow(w *world) {
	w.start("a", "b c", "", plain)
	w.start("b", "a c", "a c", plain)
	w.start("c", "b", "b", plain)
}

func TestATraceSaysWhereTheTimeWent(t *testing.T) {
	run(t, "a b c", func(t *testing.T, w *world) {
		threeInARow(w)
		w.call("a", "b c") // dials
		trace := w.trace("a", w.call("a", "b 100ms c 300ms"))
		outer, inner := trace.Hops[0], trace.Hops[1]
		near := func(got, want monitor.Millis) { t.Helper(); equal(t, int(got), int(want)) }
		near(trace.Took, 404)
		near(outer.Arrived, 1)
		near(outer.Worked, 402)
		near(inner.Start, 101)
		near(inner.Took, 302)
		near(inner.Worked, 300)
		contains(t, trace.String(), "\n  b → c work         █████████████████████  302ms  2ms")
	})
}

func TestTheIDOfAnyHopFindsTheWholeTrace(t *testing.T) {
	run(t, "a b c", func(t *testing.T, w *world) {
		threeInARow(w)
		trace := w.trace("a", w.call("a", "b c"))
		equal(t, outline(w.trace("a", trace.Hops[1].Request)), "0:a>b, 1:b>c")

		_, err := w.monitors["a"].Trace(t.Context(), protocol.NewID())
		equal(t, errors.Is(err, node.ErrNotFound), true)
	})
}

func TestAStallIsBlamedOnTheHopThatStalled(t *testing.T) {
	run(t, "a b c", func(t *testing.T, w *world) {
		threeInARow(w)
		id := w.call("a", "b c 1h", node.Timeout(time.Second), node.Fallbacks(node.Static(nil)), node.AcceptDegraded(new(node.Degraded)))
		equal(t, outline(w.trace("a", id)), "0:a>b failed static, 1:b>c deadline began")

		chain, err := w.monitors["a"].Chain(t.Context())
		must(t, err)
		equal(t, len(chain.Edges), 2)
		for _, e := range chain.Edges {
			equal(t, e.Errors, 1)
			equal(t, e.Blamed, e.To == w.Host("c").ID())
		}
		equal(t, len(chain.Recent), 1)
		equal(t, chain.Recent[0].Degraded, true)

		time.Sleep(time.Minute)
		chain, err = w.monitors["a"].Chain(t.Context())
		must(t, err)
		equal(t, chain.Edges[0].Blamed || chain.Edges[1].Blamed, false)
	})
}

func TestAReplyThatWasDegradedDownstreamIsMarkedOnEachHop(t *testing.T) {
	run(t, "a b c", func(t *testing.T, w *world) {
		threeInARow(w)
		b := w.Host("b").Node()
		b.Handle("cover", func(ctx context.Context, req *node.Request) ([]byte, error) {
			return b.Call(ctx, "c", "work", req.Body, node.Fallbacks(node.Static(nil)), node.AcceptDegraded(new(node.Degraded)))
		})
		_, err := w.Host("a").Node().Call(t.Context(), "b", "cover", []byte("fail boom"), node.AcceptDegraded(new(node.Degraded)))
		must(t, err)
		for range 10 {
			w.call("a", "b c")
		}
		chain, err := w.monitors["a"].Chain(t.Context())
		must(t, err)
		equal(t, len(chain.Recent), 5)
		equal(t, chain.Recent[4].Degraded, true)
		equal(t, outline(w.trace("a", chain.Recent[4].Trace)), "0:a>b static, 1:b>c failed static began")
	})
}

func TestADeadNodeIsAGapAndDelaysATraceLittle(t *testing.T) {
	run(t, "a b c", func(t *testing.T, w *world) {
		threeInARow(w)
		id := w.call("a", "b c")
		w.Host("c").Crash()
		begun := time.Now()
		equal(t, outline(w.trace("a", id)), "0:a>b, 1:b>c, gap c unreachable")
		equal(t, time.Since(begun) < 3*time.Second, true)
	})
}

func TestEachNodeInALoopAnswersOnce(t *testing.T) {
	run(t, "a b c", func(t *testing.T, w *world) {
		threeInARow(w)
		id := w.call("a", "b c b c a")
		var answered atomic.Int32
		w.Host("c").Node().Observe(func(e node.Event) {
			if e.Kind == node.EventServed && e.Err == nil {
				answered.Add(1)
			}
		})
		equal(t, outline(w.trace("a", id)), "0:a>b, 1:b>c, 2:c>b, 3:b>c, 4:c>a")
		equal(t, answered.Load(), 1)
	})
}

func TestAReplayShowsBesideTheRun(t *testing.T) {
	run(t, "a b c", func(t *testing.T, w *world) {
		threeInARow(w)
		w.call("a", "b c", node.Key("k"))
		equal(t, outline(w.trace("a", w.call("a", "b c", node.Key("k")))), "0:a>b, 1:b>c, 0:a>b replayed")
		equal(t, w.monitors["b"].Status().Ops[0].Duplicates, 1)
	})
}

func TestCallsOfARunThatHasNotEndedHangUnderItsCall(t *testing.T) {
	run(t, "a b c", func(t *testing.T, w *world) {
		threeInARow(w)
		b := w.Host("b").Node()
		b.Handle("stuck", func(ctx context.Context, _ *node.Request) ([]byte, error) {
			_, err := b.Call(ctx, "c", "work", nil)
			time.Sleep(2 * time.Second)
			return nil, err
		})
		var info node.Info
		_, _ = w.Host("a").Node().Call(t.Context(), "b", "stuck", nil, node.Timeout(time.Second), node.Report(&info))
		trace := w.trace("a", info.ID)
		equal(t, outline(trace), "0:this node>b deadline began, 1:b>c")
		equal(t, trace.Hops[0].Worked, 1000)
		time.Sleep(100 * time.Millisecond)
		equal(t, w.monitors["b"].Status().Pools[0].Overdue[0].ID, info.ID)
		time.Sleep(2 * time.Second)
	})
}

func TestAnotherProcessTracesWhatAShortLivedOneDid(t *testing.T) {
	run(t, "a b c", func(t *testing.T, w *world) {
		a := w.startWith("a", node.Config{CallOnly: true}, monitor.Config{Dir: t.TempDir()})
		w.start("b", "a", "a", plain)
		w.start("c", "b", "b", plain)
		id := w.call("a", "b c fail boom")
		must(t, errors.Join(a.Close(), w.monitors["a"].Close()))
		w.Host("a").Restart()
		equal(t, outline(w.trace("a", id)), "0:a>b failed, 1:b>c failed began")
	})
}

func TestAnOnlookerTracesThroughAPeerThatItNames(t *testing.T) {
	run(t, "a b c", func(t *testing.T, w *world) {
		w.start("a", "", "", plain)
		w.start("b", "a", "c", plain)
		w.start("c", "", "", plain)
		id := w.call("a", "b 1s")
		equal(t, outline(w.trace("c", id, w.Host("b").Addr())), "0:a>b, gap a denied")

		_, err := w.monitors["c"].Trace(t.Context(), id, "nobody")
		equal(t, errors.Is(err, node.ErrBadRequest), true)
	})
}

func TestInspectRefusesBadQuestions(t *testing.T) {
	run(t, "a b c", func(t *testing.T, w *world) {
		threeInARow(w)
		for name, inspectRequest := range map[string]any{
			"not a map":          "text",
			"a later version":    map[string]any{"Version": 2},
			"an address to dial": map[string]any{"Version": 1, "Via": []string{w.Host("c").Addr()}},
		} {
			body, err := cbor.Marshal(inspectRequest)
			must(t, err)
			if _, err := w.Host("a").Node().Call(t.Context(), "b", node.OpInspect, body); !errors.Is(err, node.ErrBadRequest) {
				t.Errorf("%s: %v", name, err)
			}
		}
		equal(t, len(w.monitors["b"].Status().Served), 0)
	})
}

func TestAPeersReportCannotBreakATraceOrATerminal(t *testing.T) {
	run(t, "a b", func(t *testing.T, w *world) {
		w.start("a", "", "", plain)
		id, self := protocol.NewID(), w.Host("b").ID()
		span := func(kind string, id64, parent uint64, took int64) map[string]any {
			return map[string]any{
				"Kind": kind, "Trace": id, "Request": id, "ID": id64, "Parent": parent, "Peer": self, "Op": "\x1b[2J\n", "Attempts": 1,
				"Start": -took, "Took": took, "Worked": -took, "Queued": took, "Code": "\x07", "Message": "\u202e\t",
			}
		}
		w.Start("b", node.Config{Grants: map[string][]string{"a": {node.OpInspect}}}, func(n *node.Node) {
			n.Handle(node.OpInspect, func(context.Context, *node.Request) ([]byte, error) {
				// Each is the other's parent.
				return cbor.Marshal(map[string]any{"Version": 1, "Spans": []any{span("called", 1, 2, 1<<62), span("served", 2, 1, -1<<62)}})
			})
		})
		trace := w.trace("a", id, "b")
		equal(t, len(trace.Hops), 1)
		lacks(t, trace.String(), "\x1b", "\x07", "\u202e", "\t")
	})
}

func TestASendIsTracedAndAskingAfterOneIsNoCall(t *testing.T) {
	run(t, "a b c", func(t *testing.T, w *world) {
		threeInARow(w)
		a := w.Host("a").Node()
		id, err := a.Send(t.Context(), "b", "work", []byte("c"))
		must(t, err)
		time.Sleep(time.Second)
		_, _ = a.Result(t.Context(), node.Query{ID: protocol.NewID(), Peer: "b"})
		equal(t, outline(w.trace("a", id)), "0:a>b, 1:b>c")
		calls := w.monitors["a"].Status().Calls
		equal(t, len(calls), 1)
		equal(t, calls[0].Requests, 1)
	})
}

func TestARouteForAllCallsLeavesInspectionAlone(t *testing.T) {
	run(t, "a b", func(t *testing.T, w *world) {
		w.startWith("a", node.Config{Routes: []node.Route{{Options: []node.CallOption{node.Check(func([]byte) error { return errors.New("no") })}}}}, plain)
		w.start("b", "a", "a", plain)
		equal(t, outline(w.trace("a", w.call("a", "b"))), "0:a>b invalid_reply began")
	})
}
