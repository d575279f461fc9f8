package conform

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"

	"github.com/quic-go/quic-go"

	"github.com/wilco-p2p/wilco/interop/internal/plain"
)

// tlsConfig reads a step's "as" and "quirk".
func (p *play) tlsConfig(list *args, usual string) (*tls.Config, plain.Identity, error) {
	id, ok := p.identities[cmp.Or(list.take("as"), usual)]
	if !ok {
		return nil, nil, errors.New("there is no such identity")
	}
	config, err := id.TLS(plain.Quirk(list.take("quirk")))
	return config, id, err
}

// listen starts to take the testee's connections, unless it has.
func (p *play) listen(list args) error {
	if _, listening := p.vars["here"]; listening {
		return nil
	}
	config, id, err := p.tlsConfig(&list, "receiver")
	if err != nil {
		return err
	}
	listener, err := p.transport.Listen(config, nil)
	if err != nil {
		return err
	}
	p.vars["here"] = plain.Address(p.socket, id.PeerID())
	p.vars["impostor"] = plain.Address(p.socket, plain.NewIdentity().PeerID())
	p.tasks.Go(func() {
		defer listener.Close()
		for {
			conn, err := listener.Accept(p.ctx)
			if err != nil {
				return
			}
			p.newLink(conn, false)
			if err := p.checkPeer(conn); err != nil {
				p.fail(err)
			}
		}
	})
	return nil
}

func (p *play) checkPeer(conn *quic.Conn) error {
	peer, err := plain.Verify(conn.ConnectionState().TLS.PeerCertificates)
	if err == nil && peer != p.testee.Peer {
		err = fmt.Errorf("Q3: its certificate is that of %s, not %q", peer, p.testee.Peer)
	}
	return err
}

// handshake connects to the testee, and opens no stream.
func (p *play) handshake(name string, list *args) (*link, error) {
	config, _, err := p.tlsConfig(list, "caller")
	if err != nil {
		return nil, err
	}
	addr, err := plain.ParseAddress(p.testee.Addr)
	if err != nil {
		return nil, err
	}
	ctx, cancel := p.patiently()
	defer cancel()
	conn, err := p.transport.Dial(ctx, addr, config, &quic.Config{HandshakeIdleTimeout: 2 * p.patience})
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), lost(err))
	}
	p.links[name] = p.newLink(conn, true)
	return p.links[name], p.checkPeer(conn)
}

func (p *play) dial(name string, list args) error {
	l, err := p.handshake(name, &list)
	if err == nil {
		err = l.openControl()
	}
	if err == nil {
		err = l.hello(list)
	}
	return err
}

// refused dials, and expects to be turned away before any frame.
func (p *play) refused(name string, list args) error {
	switch err := p.dial(name, list); {
	case err == nil:
		return errors.New("it sent HELLO")
	case errors.Is(err, errClosed):
		return nil
	default:
		return err
	}
}

// pickUp takes the next connection on which the testee has said HELLO.
func (p *play) pickUp(ctx context.Context, name string) (l *link, err error) {
	if l, err = p.callers.Take(ctx, func(*link) bool { return true }); err == nil {
		p.links[name] = l
	}
	return l, err
}

func (p *play) accept(name string, list args) error {
	ctx, cancel := p.patiently()
	defer cancel()
	l, err := p.pickUp(ctx, name)
	if err != nil {
		return err
	}
	return l.hello(list)
}

// unheard expects that the testee has said HELLO on no new connection.
func (p *play) unheard(name string) error {
	ctx, cancel := context.WithTimeout(p.ctx, p.settle)
	defer cancel()
	if _, err := p.pickUp(ctx, name); err == nil {
		return errors.New("it sent HELLO")
	}
	return nil
}
