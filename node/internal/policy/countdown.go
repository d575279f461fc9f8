package policy

import (
	"sync"
	"time"
)

// countdown calls f after d, or later if the process is short of CPU. It waits in many
// short steps, and each step then comes late. So a handler that is only waiting for
// the CPU is not mistaken for a slow one.
func countdown(d time.Duration, f func()) (stop func()) {
	const steps = 50
	var mu sync.Mutex
	var timer *time.Timer
	left := steps
	step := func() (due bool) {
		mu.Lock()
		defer mu.Unlock()
		if left == 0 {
			return false
		}
		left--
		if left > 0 {
			timer.Reset(d / steps)
		}
		return left == 0
	}
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(d/steps, func() {
		if step() {
			f()
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		left = 0
		timer.Stop()
	}
}
