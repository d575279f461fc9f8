package transport

import (
	"bytes"
	"cmp"
	"net"
	"sync"
	"time"
)

// gatherer joins full TLS records into larger writes. crypto/tls makes one system
// call for each record, and for a large body those cost more than the encryption.
// As with any socket, Write returns before the bytes are sent, so a failure may show
// only in the next Write.
type gatherer struct {
	net.Conn
	buffers *sync.Pool // of *bytes.Buffer

	mu      sync.Mutex
	changed sync.Cond
	writing bool          // flush is running
	pending *bytes.Buffer // accepted, and not yet being written; nil if there is none
	err     error         // once it is set, Write accepts nothing
}

func newGatherer(c net.Conn, buffers *sync.Pool) *gatherer {
	g := &gatherer{Conn: c, buffers: buffers}
	g.changed.L = &g.mu
	return g
}

// Write must not be called concurrently. crypto/tls never does so.
func (g *gatherer) Write(p []byte) (int, error) {
	g.mu.Lock()
	for g.err == nil && g.pending != nil && g.pending.Len() >= maxGathered {
		g.changed.Wait()
	}
	if g.err == nil && !g.writing && len(p) < tlsRecord {
		g.mu.Unlock()
		return g.Conn.Write(p) // A short record ends a message, so nothing would join it.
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

// flush writes until nothing is pending, or a write fails.
func (g *gatherer) flush() {
	for batch := g.take(); batch != nil; batch = g.take() {
		if _, err := batch.WriteTo(g.Conn); err != nil {
			g.fail(err, batch)
			return
		}
		g.buffers.Put(batch) // WriteTo has emptied it.
	}
}

// take returns the next batch to write, or nil if flush is to end.
func (g *gatherer) take() *bytes.Buffer {
	g.mu.Lock()
	defer g.mu.Unlock()
	batch := g.pending
	g.pending, g.writing = nil, batch != nil
	g.changed.Broadcast()
	return batch
}

// fail keeps the unwritten bytes for Close, because the error may be only a deadline.
// crypto/tls sets one in the past just before it closes the connection.
func (g *gatherer) fail(err error, unwritten *bytes.Buffer) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.pending != nil {
		unwritten.Write(g.pending.Bytes())
	}
	g.pending, g.writing, g.err = unwritten, false, cmp.Or(g.err, err)
	g.changed.Broadcast()
}

// Close hands the socket every byte that Write has accepted, and then closes it. It
// gives up after gatherLinger, so a peer that does not read cannot block it.
func (g *gatherer) Close() error {
	closeSocket := sync.OnceValue(g.Conn.Close)
	defer time.AfterFunc(gatherLinger, func() { _ = closeSocket() }).Stop()
	_ = g.SetWriteDeadline(time.Time{})
	if rest := g.stop(); rest != nil {
		_, _ = rest.WriteTo(g.Conn) // A socket's Close does not report undelivered bytes either.
	}
	return closeSocket()
}

// stop refuses further writes, waits for flush to end, and returns what that left unwritten.
func (g *gatherer) stop() *bytes.Buffer {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.err = net.ErrClosed
	g.changed.Broadcast()
	for g.writing {
		g.changed.Wait()
	}
	rest := g.pending
	g.pending = nil
	return rest
}
