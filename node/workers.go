package node

import (
	"sync"
	"time"
)

// idleWorkers is the longest that a worker waits for another question.
const idleWorkers = time.Second

// workers answer questions. Any answer may block, so while a question waits, one
// worker is always on its way to the queue, and calls the next as it arrives.
// But a worker that finishes first takes the question itself. Quick handlers
// thus share a few warm goroutines, and each slow one has its own.
type workers struct {
	mu         sync.Mutex
	head, tail *question
	summoned   bool        // a worker is on its way
	idle       []chan bool // true summons one, and false dismisses it
	dismissal  *time.Timer // runs while any is idle
	closed     bool
}

func (w *workers) answer(q *question) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.head == nil {
		w.head = q
	} else {
		w.tail.behind = q
	}
	w.tail = q
	w.summon()
}

// summon needs w.mu.
func (w *workers) summon() {
	if w.summoned {
		return
	}
	w.summoned = true
	last := len(w.idle) - 1
	if last < 0 {
		go w.work(make(chan bool, 1))
		return
	}
	w.idle[last] <- true
	w.idle = w.idle[:last]
}

func (w *workers) work(bell chan bool) {
	for wanted := true; wanted; wanted = <-bell {
		for q := w.take(bell, true); q != nil; q = w.take(bell, false) {
			q.answer()
		}
	}
}

// take returns the next question. If there is none the worker is to wait for its bell.
func (w *workers) take(bell chan bool, arriving bool) *question {
	w.mu.Lock()
	defer w.mu.Unlock()
	if arriving {
		w.summoned = false
	}
	q := w.head
	switch {
	case q == nil && w.closed:
		bell <- false
	case q == nil:
		if w.idle = append(w.idle, bell); w.dismissal == nil {
			w.dismissal = time.AfterFunc(idleWorkers, w.dismissIdle)
		}
	case q.behind == nil:
		w.head, w.tail = nil, nil
	default:
		w.head, q.behind = q.behind, nil
		w.summon()
	}
	return q
}

func (w *workers) dismissIdle() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, bell := range w.idle {
		bell <- false
	}
	if w.dismissal != nil {
		w.dismissal.Stop()
	}
	w.idle, w.dismissal = nil, nil
}

// close dismisses the idle workers, and the others when they finish.
func (w *workers) close() {
	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()
	w.dismissIdle()
}
