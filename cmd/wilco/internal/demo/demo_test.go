package demo

import (
	"io"
	"testing"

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
