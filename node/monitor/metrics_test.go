package monitor_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/monitor"
)

func TestMetricsTellFailuresThatBeganHereFromThosePassedOn(t *testing.T) {
	run(t, "a b c", func(t *testing.T, w *world) {
		threeInARow(w)
		w.call("a", "b c 2s")
		w.call("a", "b fail here")
		w.call("a", "b c fail there", node.Fallbacks(node.Static(nil)), node.AcceptDegraded(new(node.Degraded)))
		contains(t, scrape(t, w.monitors["b"]),
			`wilco_requests_total{op="work",peer="a"} 3`,
			`wilco_requests_failed_total{code="failed",op="work",origin="here",peer="a"} 1`,
			`wilco_requests_failed_total{code="failed",op="work",origin="downstream",peer="a"} 1`,
			`wilco_calls_failed_total{code="failed",op="work",origin="here",peer="c"} 1`,
			`wilco_calls_duration_seconds_bucket{op="work",peer="c",phase="run",le="1"} 1`,
			`wilco_calls_duration_seconds_bucket{op="work",peer="c",phase="run",le="2.5"} 2`,
			`wilco_calls_duration_seconds_bucket{op="work",peer="c",phase="wire",le="0.025"} 2`,
			`wilco_op_timeout_seconds{op="work"} 60`, `wilco_pool_queued{pool="work"} 0`, "wilco_links 2")
		contains(t, scrape(t, w.monitors["a"]), `wilco_fallbacks_total{kind="static",op="work",peer="b"} 1`)
	})
}

func TestBreakersRetriesAndTheOutboxShow(t *testing.T) {
	run(t, "a b c", func(t *testing.T, w *world) {
		a, b := w.start("a", "", "", plain), w.start("b", "a", "", plain)
		busy := 2
		b.Handle("shy", func(context.Context, *node.Request) ([]byte, error) {
			if busy--; busy >= 0 {
				return nil, node.TryLater(0)
			}
			return nil, nil
		})
		_, err := a.Call(t.Context(), "b", "shy", nil)
		must(t, err)
		for range 6 {
			w.call("a", "b fail boom")
		}
		_, err = a.Send(t.Context(), "c", "work", nil)
		must(t, err)
		contains(t, scrape(t, w.monitors["a"]), `wilco_retries_total{op="shy",peer="b"} 2`, "wilco_outbox_sends 1",
			`wilco_breakers_open{op="work",peer="b"} 1`, `wilco_breaker_changes_total{op="work",peer="b",state="open"} 1`,
			`wilco_calls_failed_total{code="circuit_open",op="work",origin="here",peer="b"} 1`)
		equal(t, w.monitors["a"].Status().Breakers[0].State, "open")
	})
}

func TestStrangersAndMadeUpOperationsAddNoSeries(t *testing.T) {
	run(t, "a b x y", func(t *testing.T, w *world) {
		w.start("b", "a", "", plain)
		flood := func(from string, round int) {
			for i := range 20 {
				_, _ = w.Host(from).Node().Call(t.Context(), "b", fmt.Sprint("made-up-", round, "-", i), nil, node.Timeout(time.Second))
			}
			w.call(from, "b")
		}
		series := func(name string) int { return strings.Count(scrape(t, w.monitors[name]), "\nwilco_") }
		for _, name := range []string{"a", "x", "y"} {
			w.start(name, "", "", plain)
		}
		flood("a", 1)
		flood("x", 1)
		caller, receiver := series("a"), series("b")
		flood("a", 2)
		flood("y", 2)
		equal(t, series("a"), caller)
		equal(t, series("b"), receiver)
		lacks(t, scrape(t, w.monitors["b"])+scrape(t, w.monitors["a"]), "made-up", `peer="x"`)
		contains(t, scrape(t, w.monitors["b"]), `{code="unknown_operation",op="(other)",origin="here",peer="(other)"} 40`)
	})
}

func TestStatusPutsMeasuredPercentilesBesideTheTimeout(t *testing.T) {
	run(t, "a b", func(t *testing.T, w *world) {
		w.start("a", "", "", plain)
		w.start("b", "a", "", plain)
		for i := range 100 {
			w.call("a", fmt.Sprintf("b %dms", 100-i))
		}
		op := w.monitors["b"].Status().Ops[0]
		equal(t, fmt.Sprint(op.Name, op.Requests, op.P50, op.P99, op.Timeout), "work100 50 99 60000")
	})
}

func jsonLog(into *bytes.Buffer, level slog.Level) monitor.Config {
	return monitor.Config{Logger: slog.New(slog.NewJSONHandler(into, &slog.HandlerOptions{Level: level}))}
}

func TestLogsCarryIDsAndNoBodies(t *testing.T) {
	run(t, "a b", func(t *testing.T, w *world) {
		var ofA, ofB bytes.Buffer
		a, b := w.start("a", "", "", jsonLog(&ofA, slog.LevelDebug)), w.start("b", "a", "", jsonLog(&ofB, slog.LevelInfo))
		b.Handle("picky", func(_ context.Context, req *node.Request) ([]byte, error) {
			return nil, node.BadRequest(fmt.Errorf("cannot parse %q", req.Body))
		})
		good, bad := w.call("a", "b 1ms"), w.call("a", "b fail \u009b2J")
		_, _ = a.Call(t.Context(), "b", "picky", []byte("secret"))
		w.call("a", "b", node.Check(func(reply []byte) error { return errors.New(string(reply)) }))

		contains(t, ofB.String(), fmt.Sprintf(`"msg":"request failed","peer":%q,"op":"work","request":"%v","trace":"%v","code":"failed"`, a.ID(), bad, bad))
		lacks(t, ofB.String(), good.String())
		contains(t, ofA.String(), good.String(), "invalid_reply", "bad_request")
		lacks(t, ofA.String()+ofB.String(), "secret", "done", "\u009b")
	})
}

func TestAStormOfFailuresIsLoggedInPart(t *testing.T) {
	run(t, "a", func(t *testing.T, w *world) {
		var log bytes.Buffer
		a := w.start("a", "", "", jsonLog(&log, slog.LevelInfo))
		for range 1000 {
			_, _ = a.Call(t.Context(), "nobody", "work", nil)
		}
		equal(t, strings.Count(log.String(), "\n"), 200)
		time.Sleep(time.Second)
		w.call("a", "nobody")
		contains(t, log.String(), `"skipped":800`)
	})
}
