package bubble

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const procs = 4

// withProcs sets GOMAXPROCS for one test, and returns what it must be in a bubble.
func withProcs(t *testing.T) (inside int) {
	before := runtime.GOMAXPROCS(procs)
	t.Cleanup(func() { runtime.GOMAXPROCS(before) })
	if raceDetector {
		return 1
	}
	return procs
}

func wantProcs(t *testing.T, when string, want int) {
	t.Helper()
	if got := runtime.GOMAXPROCS(0); got != want {
		t.Errorf("GOMAXPROCS is %d %s, want %d", got, when, want)
	}
}

// With synctest.Test in the place of Run, this crashes the race detector.
func TestManyGoroutinesMayFireTimersAtOnce(t *testing.T) {
	withProcs(t)
	Run(t, func(t *testing.T) {
		const goroutines, each = 8, 5000
		var fired atomic.Int64
		var group sync.WaitGroup
		for range goroutines {
			group.Go(func() {
				for range each {
					<-time.After(0)
					fired.Add(1)
				}
			})
		}
		group.Wait()
		if got := fired.Load(); got != goroutines*each {
			t.Errorf("%d timers fired, want %d", got, goroutines*each)
		}
	})
}

func TestTheLastOfOverlappingBubblesRestoresTheProcessors(t *testing.T) {
	inside := withProcs(t)
	var group sync.WaitGroup
	firstBegan, secondBegan, firstEnded := make(chan struct{}), make(chan struct{}), make(chan struct{})
	group.Go(func() {
		defer close(firstEnded)
		t.Run("first", func(t *testing.T) {
			Run(t, func(*testing.T) {
				close(firstBegan)
				<-secondBegan
			})
		})
	})
	<-firstBegan
	Run(t, func(t *testing.T) {
		close(secondBegan)
		<-firstEnded
		wantProcs(t, "in the bubble that is still open", inside)
	})
	group.Wait()
	wantProcs(t, "after both bubbles", procs)
}

func TestANestedBubbleIsRefusedAndLeavesTheOuterOneSafe(t *testing.T) {
	inside := withProcs(t)
	Run(t, func(t *testing.T) {
		defer func() {
			if recover() == nil {
				t.Error("a bubble began inside another")
			}
			wantProcs(t, "in the outer bubble", inside)
		}()
		Run(t, func(*testing.T) {})
	})
	wantProcs(t, "afterwards", procs)
}
