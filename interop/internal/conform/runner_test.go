package conform

import (
	"os"
	"sync/atomic"
	"testing"

	"github.com/wilco-p2p/wilco/interop/internal/gotestee"
	"github.com/wilco-p2p/wilco/interop/internal/testee"
)

func TestMain(m *testing.M) {
	gotestee.MainIfChild()
	misbehaveIfChild()
	m.Run()
}

func TestTheGoNodeConforms(t *testing.T) {
	results, err := Runner{Command: gotestee.Command(), Stderr: os.Stderr}.Run(t.Context(), mustCases(t))
	if err != nil {
		t.Error(err)
	}
	for _, r := range results {
		if r.Err != nil {
			t.Error(r.Report(false))
		} else if r.Earlier != nil {
			t.Log(r.Report(false))
		}
	}
}

func TestOnlyACaseThatMayBeLateHasThreeTries(t *testing.T) {
	const steps = "app send release\na sync" // It fails at once: there is no such link.
	for mark, want := range map[string]int32{"timed": 3, "": 1} {
		cases, err := parse("test", "case C1: fails\n"+mark+"\n"+steps)
		if err != nil {
			t.Fatal(err)
		}
		var tries atomic.Int32
		count := func(item any, _ bool) bool {
			if _, ok := item.(*testee.Command); ok {
				tries.Add(1)
			}
			return false
		}
		results, err := Runner{Command: misbehaving(readyLine), tamper: count}.Run(t.Context(), cases)
		if err != nil || results[0].Err == nil || tries.Load() != want {
			t.Errorf("marked %q: got %d tries, %+v and the error %v, want %d failures", mark, tries.Load(), results, err, want)
		}
	}
}
