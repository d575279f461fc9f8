package web

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	// maxIdle is below any common server's keep-alive timeout, of which
	// gunicorn's 2 s is the shortest. A request that crosses the server's close
	// on the way can only be reported as unknown.
	maxIdle     = time.Second
	maxSpare    = 256
	dialTimeout = 10 * time.Second
)

// conns are the connections to one service.
type conns struct {
	addr string
	tls  *tls.Config // nil for plain HTTP

	mu     sync.Mutex
	spare  []*conn // the newest is last
	closed bool
}

// send writes req to at most one connection. With an error, sent says whether
// any of it left. Without one, the caller must call done when it has finished
// with the response.
func (p *conns) send(ctx context.Context, req *request) (res *http.Response, done func(), sent bool, err error) {
	for fresh := false; !fresh && !sent && ctx.Err() == nil; {
		c := p.take(req.user)
		if fresh = c == nil; fresh {
			if c, err = p.dial(ctx, req.user); err != nil {
				break
			}
		}
		before := c.socket.written.Load()
		var finish func() bool
		if res, finish, err = c.roundTrip(ctx, req); err == nil {
			return res, func() { p.put(c, finish()) }, true, nil
		}
		sent = c.socket.written.Load() != before
	}
	return nil, nil, sent, cmp.Or(err, ctx.Err())
}

func (p *conns) dial(ctx context.Context, u user) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	tcp, err := new(net.Dialer).DialContext(ctx, "tcp", p.addr)
	if err != nil {
		return nil, err
	}
	socket := &countedConn{Conn: tcp}
	if p.tls == nil {
		return newConn(socket, socket, u), nil
	}
	secure := tls.Client(socket, p.tls)
	if err := secure.HandshakeContext(ctx); err != nil {
		tcp.Close()
		return nil, err
	}
	return newConn(secure, socket, u), nil
}

// take returns a spare connection of u's that the service has not closed, or nil.
func (p *conns) take(u user) *conn {
	for {
		c := p.pop(u)
		if c == nil || c.expiry.Stop() && quiet(c.socket.Conn) {
			return c
		}
		c.close()
	}
}

func (p *conns) pop(u user) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, c := range slices.Backward(p.spare) {
		if c.user == u {
			p.spare = slices.Delete(p.spare, i, i+1)
			return c
		}
	}
	return nil
}

func (p *conns) put(c *conn, reusable bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !reusable || p.closed {
		c.close()
		return
	}
	if len(p.spare) == maxSpare {
		p.spare[0].expiry.Stop()
		p.spare[0].close()
		p.spare = slices.Delete(p.spare, 0, 1)
	}
	c.expiry = time.AfterFunc(maxIdle, func() { p.drop(c) })
	p.spare = append(p.spare, c)
}

func (p *conns) drop(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.spare = slices.DeleteFunc(p.spare, func(other *conn) bool { return other == c })
	c.close()
}

func (p *conns) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.spare {
		c.expiry.Stop()
		c.close()
	}
	p.spare, p.closed = nil, true
}
