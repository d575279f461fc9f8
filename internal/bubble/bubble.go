// Package bubble is how every test enters a testing/synctest bubble.
//
// In Go 1.26, all the timers of a bubble share one context of the race detector
// (timer.unlockAndRun in runtime/time.go), and a timer that is already due fires
// on the thread that sets it or receives from it. Two threads can therefore use
// that context at once, which corrupts it and ends the test binary with SIGSEGV.
// A timer fires without being preempted, so one processor rules that out.
package bubble

import (
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
)

// Run is synctest.Test, made safe under the race detector: there, GOMAXPROCS is
// 1 for as long as any bubble is open. The detector still finds the races in a
// bubble, because it goes by synchronization and not by timing.
//
// GOMAXPROCS belongs to the process. A test that calls both t.Parallel and Run
// therefore puts the other parallel tests on one processor until it returns.
// Tests overlap a bubble in no other way.
func Run(t *testing.T, test func(*testing.T)) {
	t.Helper()
	if raceDetector {
		open.add()
		defer open.done()
	}
	synctest.Test(t, test)
}

var open bubbles

// bubbles counts the open bubbles, so that the last to end restores GOMAXPROCS.
type bubbles struct {
	mu    sync.Mutex
	count int
	procs int // GOMAXPROCS before the first began
}

func (b *bubbles) add() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.count++
	if b.count == 1 {
		b.procs = runtime.GOMAXPROCS(1)
	}
}

func (b *bubbles) done() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.count--
	if b.count == 0 {
		runtime.GOMAXPROCS(b.procs)
	}
}
