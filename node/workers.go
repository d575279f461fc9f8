package node

import (
	"sync"
	"sync/atomic"
	"time"
)

// idleWorkers is the longest that a worker waits for another question.
const idleWorkers = time.Second

// workers answers each question on a goroutine of its own, and reuses them,
// because growing a fresh stack costs more than a small call.
type workers struct {
	next   chan *question // unbuffered, so a send succeeds only to an idle worker; nil dismisses it
	timer  *time.Timer
	timing atomic.Bool

	mu     sync.RWMutex // held for writing to close next
	closed bool
}

func (w *workers) init() {
	w.next = make(chan *question)
	w.timer = time.AfterFunc(time.Hour, w.dismissIdle)
	w.timer.Stop()
}

// answer is called only by links, which close before the workers do.
func (w *workers) answer(q *question) {
	select {
	case w.next <- q:
	default:
		go w.work(q)
	}
}

func (w *workers) work(q *question) {
	for ; q != nil; q = <-w.next {
		q.answer()
		if !w.timing.Load() && !w.timing.Swap(true) {
			w.timer.Reset(idleWorkers)
		}
	}
}

func (w *workers) dismissIdle() {
	w.mu.RLock()
	defer w.mu.RUnlock()
	w.timing.Store(false)
	for !w.closed {
		select {
		case w.next <- nil:
		default:
			return
		}
	}
}

// close dismisses the idle workers, and the others when they finish.
func (w *workers) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	w.timing.Store(true)
	w.timer.Stop()
	close(w.next)
}

// tasks is a WaitGroup that may be added to while it is waited for.
type tasks struct {
	mu     sync.Mutex
	closed bool
	wg     sync.WaitGroup
}

// spawn runs f in a goroutine, unless closeAndWait has been called.
func (g *tasks) spawn(f func()) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.closed {
		g.wg.Go(f)
	}
	return !g.closed
}

func (g *tasks) closeAndWait() {
	g.mu.Lock()
	g.closed = true
	g.mu.Unlock()
	g.wg.Wait()
}
