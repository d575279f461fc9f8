package core

import "time"

// NowAfter is time.Now for half the price: it reads only the monotonic clock,
// and so knows nothing of a jump of the wall clock since t.
func NowAfter(t time.Time) time.Time { return t.Add(time.Since(t)) }

// Earlier is the earlier of two times.
func Earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// Later is the later of two times.
func Later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
