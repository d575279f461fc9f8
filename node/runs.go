package node

import (
	"maps"
	"slices"
	"sync"

	"github.com/wilco-p2p/wilco/dedup"
)

// runs is the table of what this process has queued or running.
type runs struct {
	mu    sync.Mutex
	byKey map[dedup.Key]*run
	peak  int
	young young
}

func (t *runs) init() {
	t.byKey, t.peak = make(map[dedup.Key]*run), 0
}

// enter returns the run of q's record, which is new if first is true.
func (t *runs) enter(q *question) (r *run, first bool) {
	fresh := newRun(q)
	t.mu.Lock()
	defer t.mu.Unlock()
	if r = t.byKey[fresh.key]; r != nil {
		return r, false
	}
	t.byKey[fresh.key] = fresh
	t.peak = max(t.peak, len(t.byKey))
	if q.request != nil {
		t.young.Add(&fresh.youth, fresh)
		t.watchYoung()
	}
	return fresh, true
}

func (t *runs) remove(r *run) {
	const burst = 1024
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byKey, r.key)
	t.young.Remove(&r.youth)
	if r.token != 0 {
		r.node.pools.Release(r.token)
	}
	if len(t.byKey) == 0 && t.peak > burst {
		t.init() // maps never shrink
	}
}

func (t *runs) find(key dedup.Key) *run {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byKey[key]
}

func (t *runs) len() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.byKey)
}

func (t *runs) all() []*run {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.byKey))
}

// tokenOf is what r adds to the path of its calls.
func (t *runs) tokenOf(r *run) uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r.token == 0 {
		r.token = r.node.pools.Hold(r.pool)
		if t.byKey[r.key] != r { // It has ended.
			r.node.pools.Release(r.token)
		}
	}
	return r.token
}
