package core

import "sync"

// Tasks is a WaitGroup that may be added to while it is waited for.
type Tasks struct {
	mu     sync.Mutex
	closed bool
	wg     sync.WaitGroup
}

// Go runs f in a goroutine, unless CloseAndWait has been called, and reports whether it did.
func (g *Tasks) Go(f func()) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.closed {
		g.wg.Go(f)
	}
	return !g.closed
}

// CloseAndWait refuses further tasks, and waits for those that are running.
func (g *Tasks) CloseAndWait() {
	g.mu.Lock()
	g.closed = true
	g.mu.Unlock()
	g.wg.Wait()
}
