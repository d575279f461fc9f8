package kv

import (
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// cursors keeps iterators from one look-up to the next, because opening one costs
// more than using it. An iterator sees no later commit, and keeps alive the files
// that it saw, so they are all closed at each commit, and soon in any case.
type cursors struct {
	mu    sync.Mutex
	idle  []cursor
	epoch uint64      // counts the calls of expire
	timer *time.Timer // runs while any is idle
}

type cursor struct {
	*pebble.Iterator
	epoch uint64
}

const (
	maxIdleCursors = 8
	cursorLife     = time.Second
)

func (cs *cursors) take(db *pebble.DB) (c cursor, err error) {
	cs.mu.Lock()
	c.epoch = cs.epoch
	if last := len(cs.idle) - 1; last >= 0 {
		c, cs.idle = cs.idle[last], cs.idle[:last]
	}
	cs.mu.Unlock()
	if c.Iterator == nil {
		// Pebble's own Get skips the filters of the last level, which holds most keys.
		c.Iterator, err = db.NewIter(&pebble.IterOptions{UseL6Filters: true})
	}
	return c, err
}

// give returns the error, if any, of c's last use.
func (cs *cursors) give(c cursor) error {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if c.Error() != nil || c.epoch != cs.epoch || len(cs.idle) == maxIdleCursors {
		return c.Close()
	}
	cs.idle = append(cs.idle, c)
	if cs.timer == nil {
		cs.timer = time.AfterFunc(cursorLife, cs.expire)
	}
	return nil
}

func (cs *cursors) expire() {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for _, c := range cs.idle {
		_ = c.Close() // It could only repeat the error that give looked for.
	}
	if cs.timer != nil {
		cs.timer.Stop()
	}
	cs.idle, cs.epoch, cs.timer = cs.idle[:0], cs.epoch+1, nil
}
