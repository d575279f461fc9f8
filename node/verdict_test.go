package node_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/protocol"
)

var errKilled = errors.New("the worker was killed")

func alwaysCrash(context.Context, *node.Request) ([]byte, error) { return nil, node.Crashed(errKilled) }

func wantInterruptedByKill(t *testing.T, err error) {
	t.Helper()
	if e := wantError(t, err, node.ErrInterrupted, node.RanUnknown); !strings.Contains(e.Message, errKilled.Error()) {
		t.Errorf("the message %q does not say what died", e.Message)
	}
}

func TestIdempotentRunStartsAgainAfterItsProcessDies(t *testing.T) {
	crashOnce := func(ctx context.Context, req *node.Request) ([]byte, error) {
		if !req.Again {
			return alwaysCrash(ctx, req)
		}
		return req.Body, nil
	}
	withPair(t, crashOnce, func(t *testing.T, p *pair) {
		p.mustCall(t, "plain")
		p.mustCall(t, "keyed", node.Key("k"))
		p.wantStarts(t, 4)
	}, node.Idempotent())
}

func TestOtherRunIsInterruptedWhenItsProcessDies(t *testing.T) {
	withPair(t, alwaysCrash, func(t *testing.T, p *pair) {
		for range 2 {
			_, err := p.call(t.Context(), "x", node.Key("k"))
			wantInterruptedByKill(t, err)
		}
		p.wantStarts(t, 1)
	})
}

func TestProcessThatAlwaysDiesStartsThreeTimesForEachCall(t *testing.T) {
	withPair(t, alwaysCrash, func(t *testing.T, p *pair) {
		for calls := range int64(2) {
			_, err := p.call(t.Context(), "x", node.Key("k"))
			wantInterruptedByKill(t, err)
			p.wantStarts(t, 3*(calls+1))
		}
	}, node.Idempotent())
}

func TestCrashAfterAChunkInterruptsOnlyThatCall(t *testing.T) {
	crashMidway := func(ctx context.Context, req *node.Request) ([]byte, error) {
		if check(req.Send([]byte("one "))); !req.Again {
			return alwaysCrash(ctx, req)
		}
		return []byte("two"), nil
	}
	withPair(t, crashMidway, func(t *testing.T, p *pair) {
		_, err := p.call(t.Context(), "one two", node.Key("k"))
		wantInterruptedByKill(t, err)
		p.mustCall(t, "one two", node.Key("k"))
		p.wantStarts(t, 2)
	}, node.Idempotent())
}

func TestDeliberateFailureIsKeptAndOpensNoBreaker(t *testing.T) {
	noMatch := func(context.Context, *node.Request) ([]byte, error) {
		return nil, node.Deliberate(errors.New("exit status 1"))
	}
	withPair(t, noMatch, func(t *testing.T, p *pair) {
		for range 20 {
			_, err := p.call(t.Context(), "x")
			wantError(t, err, node.ErrFailed, node.RanYes)
			_, err = p.call(t.Context(), "x", node.Key("k"))
			wantError(t, err, node.ErrFailed, node.RanYes)
		}
		p.wantStarts(t, 21)
	})
}

func TestGlobalIDDiffersBetweenCallers(t *testing.T) {
	id := protocol.KeyID("op", "k")
	first, second := node.Request{ID: id, Caller: "a"}, node.Request{ID: id, Caller: "b"}
	if first.GlobalID() == second.GlobalID() {
		t.Errorf("two callers share the ID %v", first.GlobalID())
	}
}

func overloadedOnce(_ context.Context, req *node.Request) ([]byte, error) {
	if !req.Again {
		return nil, node.Overloaded(errors.New("HTTP 429"), 5*time.Second)
	}
	return req.Body, nil
}

func TestOverloadedIdempotentRunIsSentAgainAndNeverSaysNo(t *testing.T) {
	withPair(t, overloadedOnce, func(t *testing.T, p *pair) {
		began := time.Now()
		p.mustCall(t, "x")
		if took := time.Since(began); took < 5*time.Second {
			t.Errorf("it was sent again after %v, want at least 5 s", took)
		}
		_, err := p.call(timeout(t, time.Second), "x", node.Key("k"))
		if e, ok := errors.AsType[*node.Error](err); !ok || e.Ran != node.RanUnknown {
			t.Errorf("got %v, want ran: unknown", err)
		}
		p.mustCall(t, "x", node.Key("k"))
		p.wantStarts(t, 4)
	}, node.Idempotent())
}

func TestOverloadedRunOfAnyOtherOperationFailsOnce(t *testing.T) {
	withPair(t, overloadedOnce, func(t *testing.T, p *pair) {
		for range 2 {
			_, err := p.call(t.Context(), "x", node.Key("k"))
			wantError(t, err, node.ErrFailed, node.RanYes)
		}
		p.wantStarts(t, 1)
	})
}
