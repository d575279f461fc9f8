package receiver

import (
	"sync"
	"time"
)

// workerIdleTimeout is the longest that a worker waits for another message.
const workerIdleTimeout = time.Second

// workers is the pool of goroutines that handle messages. Handling one may block, so
// whenever a message is queued, one worker is being woken for it. If that worker
// leaves messages in the queue, it wakes the next. But a worker that finishes first
// takes the message itself. Quick handlers thus share a few warm goroutines, and each
// slow one has its own. The quota bounds the messages, and so the workers.
type workers struct {
	mu         sync.Mutex
	head, tail *message
	waking     bool        // a worker has been woken, and has yet to reach the queue
	idle       []chan bool // true wakes a worker, and false makes it exit
	idleTimer  *time.Timer // runs while any worker is idle
	closed     bool
}

func (w *workers) submit(m *message) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.head == nil {
		w.head = m
	} else {
		w.tail.next = m
	}
	w.tail = m
	w.wakeOne()
}

// wakeOne wakes or starts a worker, unless one is on its way. It needs w.mu.
func (w *workers) wakeOne() {
	if w.waking {
		return
	}
	w.waking = true
	last := len(w.idle) - 1
	if last < 0 {
		go w.work(make(chan bool, 1))
		return
	}
	w.idle[last] <- true
	w.idle = w.idle[:last]
}

func (w *workers) work(wake chan bool) {
	for wanted := true; wanted; wanted = <-wake {
		for m := w.take(wake, true); m != nil; m = w.take(wake, false) {
			m.handle()
		}
	}
}

// take returns the next message. If there is none, the worker must receive from wake.
func (w *workers) take(wake chan bool, justWoken bool) *message {
	w.mu.Lock()
	defer w.mu.Unlock()
	if justWoken {
		w.waking = false
	}
	m := w.head
	switch {
	case m == nil && w.closed:
		wake <- false
	case m == nil:
		w.idle = append(w.idle, wake)
		if w.idleTimer == nil {
			w.idleTimer = time.AfterFunc(workerIdleTimeout, w.stopIdle)
		}
	case m.next == nil:
		w.head, w.tail = nil, nil
	default:
		w.head, m.next = m.next, nil
		w.wakeOne()
	}
	return m
}

func (w *workers) stopIdle() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, wake := range w.idle {
		wake <- false
	}
	if w.idleTimer != nil {
		w.idleTimer.Stop()
	}
	w.idle, w.idleTimer = nil, nil
}

// close stops the idle workers now, and the others when they finish.
func (w *workers) close() {
	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()
	w.stopIdle()
}
