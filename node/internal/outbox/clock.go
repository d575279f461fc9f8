package outbox

import (
	"sync"
	"time"
)

// MaxJump is the largest jump of the wall clock that an outbox allows for.
const MaxJump = time.Hour

// clock times deadlines that outlive a process. It never goes back. While the
// store is open it is monotonic, so that a jump of the wall clock moves no
// deadline. Only the wall clock can tell for how long the store was closed, or
// the machine asleep: a gain that is too large for a jump.
type clock struct {
	wall func(time.Time) time.Time

	mu   sync.Mutex
	last reading
	at   time.Time // of last, by the monotonic clock
}

// reading is the clock beside the wall clock at one moment.
type reading struct {
	Now  time.Time `cbor:"1,keyasint"`
	Wall time.Time `cbor:"2,keyasint"`
}

// resume goes on from a stored reading, if there is one.
func (c *clock) resume(stored reading) {
	c.at = time.Now()
	wall := c.wall(c.at)
	c.last = reading{wall, wall}
	if !stored.Now.IsZero() {
		c.last.Now = stored.Now.Add(max(wall.Sub(stored.Wall), 0))
	}
}

func (c *clock) read() reading {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := time.Now()
	wall, step := c.wall(at), at.Sub(c.at)
	if slept := wall.Sub(c.last.Wall); slept > step+MaxJump+MaxJump/2 {
		step = slept
	}
	c.last, c.at = reading{c.last.Now.Add(step), wall}, at
	return c.last
}

// Now reads the clock by which entries are timed.
func (s *Store) Now() time.Time { return s.clock.read().Now }

// Wall is what the wall clock, as it is now set, shows at t.
func (s *Store) Wall(t time.Time) time.Time {
	r := s.clock.read()
	return r.Wall.Add(t.Sub(r.Now))
}
