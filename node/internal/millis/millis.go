// Package millis is how the node's JSON writes a length of time.
package millis

import "time"

// Millis is a duration that JSON carries as a number of milliseconds.
type Millis float64

// Of keeps d to the microsecond.
func Of(d time.Duration) Millis { return Millis(d.Microseconds()) / 1000 }

// Duration is m as Go counts it.
func (m Millis) Duration() time.Duration {
	return time.Duration(m * Millis(time.Millisecond)).Round(time.Microsecond)
}
