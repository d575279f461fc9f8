package web

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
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

// conns are the connections to one service. They stand in for http.Transport's
// pool, which sends a request again if it looks idempotent, as all of ours do.
type conns struct {
	scheme, addr string
	tls          *tls.Config

	mu     sync.Mutex
	spare  []*conn // the newest is last
	closed bool
}

type conn struct {
	*http.ClientConn
	socket *countedConn
	expiry *time.Timer // while it is spare
}

// countedConn knows whether anything has left.
type countedConn struct {
	net.Conn
	written atomic.Int64
}

func (c *countedConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.written.Add(int64(n))
	return n, err
}

// send writes req, which has a GetBody, to at most one connection. With an
// error, sent says whether any of it left. Without one, the caller must call
// done when it has finished with the response.
func (p *conns) send(req *http.Request) (res *http.Response, done func(), sent bool, err error) {
	for fresh := false; !fresh; {
		c := p.take()
		if fresh = c == nil; fresh {
			if c, err = p.dial(req.Context()); err != nil {
				break
			}
		}
		attempt := *req
		attempt.Body, _ = req.GetBody() // it is in memory
		before := c.socket.written.Load()
		if res, err = c.RoundTrip(&attempt); err == nil {
			return res, func() { res.Body.Close(); p.put(c) }, true, nil
		}
		sent = c.socket.written.Load() != before
		if c.Close(); sent || req.Context().Err() != nil {
			break
		}
	}
	return nil, nil, sent, err
}

func (p *conns) dial(ctx context.Context) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	tcp, err := new(net.Dialer).DialContext(ctx, "tcp", p.addr)
	if err != nil {
		return nil, err
	}
	c := &conn{socket: &countedConn{Conn: tcp}}
	// A Transport like this one knows no proxy, no gzip and no HTTP/2.
	t := &http.Transport{
		DialContext:            func(context.Context, string, string) (net.Conn, error) { return c.socket, nil },
		TLSClientConfig:        p.tls,
		DisableCompression:     true,
		MaxResponseHeaderBytes: maxHead,
	}
	if c.ClientConn, err = t.NewClientConn(ctx, p.scheme, p.addr); err != nil {
		tcp.Close()
		return nil, err
	}
	return c, nil
}

// take returns a spare connection that the service has not closed, or nil.
func (p *conns) take() *conn {
	for {
		p.mu.Lock()
		if len(p.spare) == 0 {
			p.mu.Unlock()
			return nil
		}
		c := p.spare[len(p.spare)-1]
		p.spare = slices.Delete(p.spare, len(p.spare)-1, len(p.spare))
		p.mu.Unlock()
		if c.expiry.Stop() && quiet(c.socket.Conn) && c.Reserve() == nil {
			return c
		}
		c.Close()
	}
}

func (p *conns) put(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || len(p.spare) == maxSpare || c.Available() == 0 {
		c.Close()
		return
	}
	c.expiry = time.AfterFunc(maxIdle, func() { p.drop(c) })
	p.spare = append(p.spare, c)
}

func (p *conns) drop(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.spare = slices.DeleteFunc(p.spare, func(other *conn) bool { return other == c })
	c.Close()
}

func (p *conns) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.spare {
		c.expiry.Stop()
		c.Close()
	}
	p.spare, p.closed = nil, true
}
