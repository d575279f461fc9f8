package demo

import (
	"io"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
)

func TestAWrongCountFailsTheScene(t *testing.T) {
	s := &stage{out: io.Discard}
	if err := s.verify(count{"replies", 100, 100}, count{"executions", 101, 100}); err == nil {
		t.Error("101 executions passed for 100")
	}
}

func TestAWrongOutcomeFailsTheScene(t *testing.T) {
	s := &stage{out: io.Discard}
	for _, err := range []error{nil, &node.Error{Code: node.ErrConflict, Ran: node.RanUnknown}, &node.Error{Code: node.ErrBusy, Ran: node.RanNo}} {
		if s.expect("a call", err, node.ErrConflict, node.RanNo) == nil {
			t.Errorf("%v passed for a conflict that did not run", err)
		}
	}
}

func TestTheBreakerSceneOutlastsAStall(t *testing.T) {
	s := &stage{out: io.Discard, log: slog.New(slog.DiscardHandler), dir: t.TempDir()}
	defer func() {
		if err := s.strike(); err != nil {
			t.Error(err)
		}
	}()
	if err := s.set(t.Context()); err != nil {
		t.Fatal(err)
	}
	var stall sync.Once
	defer s.planner.Observe(func(e node.Event) {
		if e.Kind == node.EventBreaker {
			stall.Do(func() { time.Sleep(cooldown) })
		}
	})()
	if err := s.play(t.Context(), scene{play: breaker}); err != nil {
		t.Error(err)
	}
	stall.Do(func() { t.Error("the breaker did not open") })
}
