package sim

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"
)

type tcpListener struct {
	endpoint *Endpoint
	port     port
	local    netip.AddrPort
	backlog  []*tcpConn
	acceptor waiter
}

// tcpConn is one end of a reliable connection. A partition holds its bytes back.
type tcpConn struct {
	endpoint       *Endpoint
	local          netip.AddrPort
	other          *tcpConn
	inbox          []packet // one without data is the end
	unread         int
	reader, writer waiter
}

// ListenTCP binds the machine's address or the wildcard.
func (e *Endpoint) ListenTCP(local netip.AddrPort) (net.Listener, error) {
	e.net.mu.Lock()
	defer e.net.mu.Unlock()
	l := &tcpListener{endpoint: e, acceptor: newWaiter(e.net)}
	p, err := e.bind(TCP, local, l)
	if err != nil {
		return nil, err
	}
	l.port, l.local = p, netip.AddrPortFrom(local.Addr(), p.addr.Port())
	return l, nil
}

// DialTCP connects at once, is refused at once, or hangs across a partition.
func (e *Endpoint) DialTCP(ctx context.Context, remote netip.AddrPort) (net.Conn, error) {
	n := e.net
	n.mu.Lock()
	if n.carried&TCP != 0 && (e.killed || !n.passes(e.ip, remote.Addr())) {
		n.mu.Unlock()
		<-ctx.Done()
		return nil, ctx.Err()
	}
	defer n.mu.Unlock()
	l, ok := n.ports[port{TCP, remote}].(*tcpListener)
	if !ok || n.carried&TCP == 0 {
		return nil, syscall.ECONNREFUSED
	}
	near := &tcpConn{endpoint: e, local: e.nextPort(), reader: newWaiter(n), writer: newWaiter(n)}
	near.other = &tcpConn{endpoint: l.endpoint, local: remote, other: near, reader: newWaiter(n), writer: newWaiter(n)}
	l.backlog = append(l.backlog, near.other)
	l.acceptor.wake()
	return near, nil
}

// nowIf is the time for waiter.until to wait for a plain condition.
func nowIf(ready bool) time.Time {
	if ready {
		return time.Now()
	}
	return time.Time{}
}

func (l *tcpListener) Accept() (net.Conn, error) {
	l.endpoint.net.mu.Lock()
	defer l.endpoint.net.mu.Unlock()
	if err := l.acceptor.until(func() time.Time { return nowIf(len(l.backlog) > 0) }); err != nil {
		return nil, err
	}
	c := l.backlog[0]
	l.backlog = l.backlog[1:]
	return c, nil
}

func (l *tcpListener) Close() error {
	l.endpoint.net.mu.Lock()
	defer l.endpoint.net.mu.Unlock()
	l.endpoint.net.unbind(l.port, l)
	l.acceptor.close()
	return nil
}

func (l *tcpListener) owner() *Endpoint { return l.endpoint }
func (l *tcpListener) Addr() net.Addr   { return net.TCPAddrFromAddrPort(l.local) }

func (c *tcpConn) Write(data []byte) (int, error) {
	c.endpoint.net.mu.Lock()
	defer c.endpoint.net.mu.Unlock()
	// A write the size of a TLS alert never waits: yamux sends one while it holds
	// a mutex, and that would stop the bubble's clock.
	const alert = 32
	if err := c.writer.until(func() time.Time { return nowIf(c.other.unread < maxUnread || len(data) <= alert) }); err != nil {
		return 0, err
	}
	for segment := range slices.Chunk(data, segmentSize) {
		c.send(bytes.Clone(segment))
	}
	return len(data), nil
}

func (c *tcpConn) send(data []byte) {
	if !c.endpoint.killed {
		arrival, _ := c.endpoint.net.transmit(c.endpoint.ip, c.other.endpoint.ip, len(data), false)
		c.other.inbox = append(c.other.inbox, packet{data: data, arrival: arrival})
		c.other.reader.wake()
	}
	c.other.unread += len(data)
}

func (c *tcpConn) Read(buf []byte) (int, error) {
	n := c.endpoint.net
	n.mu.Lock()
	defer n.mu.Unlock()
	err := c.reader.until(func() time.Time {
		if len(c.inbox) == 0 || c.endpoint.killed || !n.passes(c.other.endpoint.ip, c.endpoint.ip) {
			return time.Time{}
		}
		return c.inbox[0].arrival
	})
	if err != nil {
		return 0, err
	}
	first := &c.inbox[0]
	if first.data == nil {
		return 0, io.EOF
	}
	size := copy(buf, first.data)
	first.data = first.data[size:]
	if len(first.data) == 0 {
		c.inbox = c.inbox[1:]
	}
	c.unread -= size
	c.other.writer.wake()
	return size, nil
}

func (c *tcpConn) Close() error {
	c.endpoint.net.mu.Lock()
	defer c.endpoint.net.mu.Unlock()
	if !c.writer.closed {
		c.send(nil)
	}
	c.reader.close()
	c.writer.close()
	return nil
}

func (c *tcpConn) LocalAddr() net.Addr                { return net.TCPAddrFromAddrPort(c.local) }
func (c *tcpConn) RemoteAddr() net.Addr               { return c.other.LocalAddr() }
func (c *tcpConn) SetReadDeadline(t time.Time) error  { return c.reader.setDeadline(t) }
func (c *tcpConn) SetWriteDeadline(t time.Time) error { return c.writer.setDeadline(t) }

func (c *tcpConn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}
