package node

import (
	"strings"
	"testing"

	"github.com/wilco-p2p/wilco/protocol"
)

// TestWhatACallerMayConclude is rule C5, as transcripts.
func TestWhatACallerMayConclude(t *testing.T) {
	refuse := func(code Code, ran Ran) func(*tally) {
		return func(t *tally) { t.refused(uint64(t.sent), &protocol.Fault{Code: code, Ran: ran}) }
	}
	steps := map[string]func(*tally){
		"keyed":     func(t *tally) { t.kind = protocol.KindKey },
		"unsynced":  func(t *tally) { t.durable = false },
		"send":      (*tally).requested,
		"redial":    func(t *tally) { t.link++ },
		"queued":    func(t *tally) { t.accepted(false) },
		"running":   func(t *tally) { t.accepted(true) },
		"refused":   refuse(ErrBusy, RanNo),
		"gave-up":   refuse(ErrBusy, RanUnknown),
		"waited":    (*tally).waited,
		"unlooked":  refuse(ErrStale, RanUnknown),
		"not-found": func(t *tally) { t.refused(0, &protocol.Fault{Code: ErrNotFound, Ran: RanNo}) },
	}
	// After each transcript: ran if the call ends there, and if a CANCEL is then
	// confirmed as having come before the start.
	for transcript, want := range map[string][2]Ran{
		"":                                  {RanNo, RanNo},
		"send":                              {RanUnknown, RanNo},
		"send refused send refused":         {RanNo, RanNo},
		"send send refused":                 {RanUnknown, RanNo},
		"send unlooked":                     {RanUnknown, RanNo},
		"send queued redial not-found":      {RanUnknown, RanNo},
		"send running":                      {RanYes, RanYes},
		"send running refused":              {RanNo, RanNo},
		"send running send refused":         {RanYes, RanYes},
		"keyed":                             {RanUnknown, RanNo},
		"keyed send refused":                {RanNo, RanNo},
		"keyed send unlooked":               {RanUnknown, RanNo},
		"keyed send unlooked send refused":  {RanNo, RanNo},
		"keyed send gave-up send refused":   {RanUnknown, RanNo},
		"keyed send refused waited":         {RanUnknown, RanNo},
		"send refused waited":               {RanNo, RanNo},
		"unsynced send":                     {RanUnknown, RanNo},
		"unsynced send redial":              {RanUnknown, RanUnknown},
		"unsynced send refused redial send": {RanUnknown, RanNo},
	} {
		state := tally{durable: true}
		for step := range strings.FieldsSeq(transcript) {
			steps[step](&state)
		}
		got := [2]Ran{state.ran(), state.conclude(&protocol.Fault{Code: ErrCancelled, Ran: RanNo}, true)}
		if got != want {
			t.Errorf("%q: got %v, want %v", transcript, got, want)
		}
	}
}

func TestBackoffIsFullJitterUpToItsCap(t *testing.T) {
	for setbacks, ceiling := 1, backoffBase; setbacks < 100; setbacks, ceiling = setbacks+1, min(2*ceiling, backoffCap) {
		var low, high bool
		for range 1000 {
			wait := jitter(setbacks)
			if wait < 0 || wait >= ceiling {
				t.Fatalf("after %d setbacks the wait is %v", setbacks, wait)
			}
			low, high = low || wait < ceiling/4, high || wait > ceiling/4*3
		}
		if !low || !high {
			t.Errorf("after %d setbacks the waits do not spread over %v", setbacks, ceiling)
		}
	}
}
