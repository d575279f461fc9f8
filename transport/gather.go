package transport

import (
	"bytes"
	"net"
	"sync"
)

// gatherer joins full TLS records into larger writes. crypto/tls makes a system
// call for each, and those cost a large body more than its encryption. As with
// any socket, a write is not a delivery, and its failure may show only in the next.
type gatherer struct {
	net.Conn
	buffers *sync.Pool // of *bytes.Buffer

	mu      sync.Mutex
	room    sync.Cond
	writing bool
	pending *bytes.Buffer // nil unless something waits behind that write
	err     error
}

func newGatherer(c net.Conn, buffers *sync.Pool) *gatherer {
	g := &gatherer{Conn: c, buffers: buffers}
	g.room.L = &g.mu
	return g
}

// Write must not be called concurrently, and TLS does not.
func (g *gatherer) Write(p []byte) (int, error) {
	g.mu.Lock()
	for g.pending != nil && g.pending.Len() >= maxGathered {
		g.room.Wait()
	}
	if g.err == nil && !g.writing && len(p) < tlsRecord {
		g.mu.Unlock()
		return g.Conn.Write(p) // Nothing is likely to follow, so it need not wait.
	}
	defer g.mu.Unlock()
	if g.err != nil {
		return 0, g.err
	}
	if g.pending == nil {
		g.pending = g.buffers.Get().(*bytes.Buffer)
	}
	if !g.writing {
		g.writing = true
		go g.flush()
	}
	return g.pending.Write(p)
}

// flush ends when nothing is pending, as is so once the connection has closed.
func (g *gatherer) flush() {
	var err error
	for batch := g.take(nil); batch != nil; batch = g.take(err) {
		_, err = batch.WriteTo(g.Conn)
		batch.Reset()
		g.buffers.Put(batch)
	}
}

// take notes how the last write went, and returns the next.
func (g *gatherer) take(err error) (batch *bytes.Buffer) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.err = err; err == nil {
		batch = g.pending
	}
	g.pending, g.writing = nil, batch != nil
	g.room.Signal()
	return batch
}
