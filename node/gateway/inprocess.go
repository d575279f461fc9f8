package gateway

import (
	"context"
	"net"
	"sync"
)

// Client returns a client that reaches g in this process, through a real HTTP
// server, so that it behaves just as one from Dial does. Its Close waits for
// the handlers of requests that it has hung up on.
func (g *Gateway) Client() *Client {
	l := newPipes()
	server := g.Server(g)
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(l) }) // ends only by Shutdown
	return newClient(l.dial, func() {
		ctx, cancel := context.WithTimeout(context.Background(), answerGrace)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			server.Close()
		}
		serving.Wait()
	})
}

// pipes is a listener whose connections are in memory.
type pipes struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newPipes() *pipes { return &pipes{conns: make(chan net.Conn), closed: make(chan struct{})} }

func (p *pipes) dial(ctx context.Context) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case p.conns <- far:
		return near, nil
	case <-p.closed:
		return nil, net.ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) Close() error {
	p.once.Do(func() { close(p.closed) })
	return nil
}

func (p *pipes) Addr() net.Addr { return &net.UnixAddr{Net: "pipe", Name: "in-process"} }
