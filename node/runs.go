package node

import (
	"maps"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/wilco-p2p/wilco/dedup"
)

// runs is the table of what this process has queued or running.
type runs struct {
	mu    sync.Mutex
	byKey map[dedup.Key]*run
	// byToken holds the runs that have made calls, by their token in the path.
	byToken map[uint64]*run
	peak    int
	young   young
	// slots holds the outbound pools that calls are in, by their token in the path.
	slots map[uint64]*pool
}

func (t *runs) init() {
	t.byKey, t.byToken, t.peak = make(map[dedup.Key]*run), make(map[uint64]*run), 0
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
		t.young.add(&fresh.youth, fresh)
		t.watchYoung()
	}
	return fresh, true
}

func (t *runs) remove(r *run) {
	const burst = 1024
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byKey, r.key)
	t.young.remove(&r.youth)
	if r.token != 0 {
		delete(t.byToken, r.token)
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
		r.token = rand.Uint64() | 1
		if t.byKey[r.key] == r {
			t.byToken[r.token] = r
		}
	}
	return r.token
}

// hold returns what a call that has a slot in p adds to its path, until letGo.
func (t *runs) hold(p *pool) (token uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.slots == nil {
		t.slots = make(map[uint64]*pool)
	}
	token = rand.Uint64()
	t.slots[token] = p
	return token
}

func (t *runs) letGo(token uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.slots, token)
}

// ancestors counts the runs and calls on path that hold a slot in p.
func (t *runs) ancestors(path []uint64, p *pool) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	count := 0
	for _, token := range path {
		if r := t.byToken[token]; r != nil && r.pool == p || t.slots[token] == p {
			count++
		}
	}
	return count
}
