package protocol

import "time"

// Millis is a duration on the wire, in milliseconds. The protocol carries no
// timestamps, so peers need not agree on the time.
type Millis uint64

// ToMillis rounds d up, so that time remaining never reads as none.
func ToMillis(d time.Duration) Millis {
	return Millis((min(max(d, 0), MaxTimeout) + time.Millisecond - 1) / time.Millisecond)
}

// Duration is m, capped at MaxTimeout.
func (m Millis) Duration() time.Duration {
	return time.Duration(min(m, Millis(MaxTimeout/time.Millisecond))) * time.Millisecond
}

// Micros is a measured duration on the wire, in microseconds.
type Micros uint64

// ToMicros rounds d down.
func ToMicros(d time.Duration) Micros { return Micros(max(d, 0) / time.Microsecond) }

// Duration is m, capped at MaxTimeout.
func (m Micros) Duration() time.Duration {
	return time.Duration(min(m, Micros(MaxTimeout/time.Microsecond))) * time.Microsecond
}
