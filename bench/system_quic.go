package main

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"io"

	"github.com/quic-go/quic-go"
)

// The bare system is Wilco's limit: length-prefixed bodies on long-lived
// quic-go streams, with libp2p's flow-control windows and nothing else.
func bareConfig() *quic.Config {
	return &quic.Config{MaxIncomingStreams: 256, MaxStreamReceiveWindow: 10 * mib, MaxConnectionReceiveWindow: 15 * mib}
}

func withALPN(c *tls.Config) *tls.Config {
	c.NextProtos = []string{"bench"}
	return c
}

func serveQUIC(ctx context.Context, s setup, ready func(string)) error {
	listener, err := quic.ListenAddr(s.listenAddr(), withALPN(s.serverTLS()), bareConfig())
	if err != nil {
		return err
	}
	defer listener.Close()
	ready(listener.Addr().String())
	for ctx.Err() == nil {
		if conn, err := listener.Accept(ctx); err == nil {
			go echoStreams(ctx, conn)
		}
	}
	return nil
}

func echoStreams(ctx context.Context, conn *quic.Conn) {
	for {
		stream, err := conn.AcceptStream(ctx)
		if err != nil {
			return
		}
		go func() {
			for {
				if body, err := readMessage(stream); err != nil || writeMessage(stream, body) != nil {
					return
				}
			}
		}()
	}
}

func readMessage(r io.Reader) ([]byte, error) {
	var length uint32
	if err := binary.Read(r, binary.BigEndian, &length); err != nil {
		return nil, err
	}
	body := make([]byte, length)
	_, err := io.ReadFull(r, body)
	return body, err
}

func writeMessage(w io.Writer, body []byte) error {
	if err := binary.Write(w, binary.BigEndian, uint32(len(body))); err != nil {
		return err
	}
	_, err := w.Write(body)
	return err
}

type quicCaller struct {
	conn *quic.Conn
	idle chan *quic.Stream
}

func dialQUIC(ctx context.Context, s setup) (caller, error) {
	conn, err := quic.DialAddr(ctx, s.Addr, withALPN(s.clientTLS()), bareConfig())
	return quicCaller{conn, make(chan *quic.Stream, 256)}, err
}

func (c quicCaller) echo(ctx context.Context, body []byte) (reply []byte, err error) {
	var stream *quic.Stream
	select {
	case stream = <-c.idle:
	default:
		if stream, err = c.conn.OpenStreamSync(ctx); err != nil {
			return nil, err
		}
	}
	defer func() { c.idle <- stream }()
	if err := writeMessage(stream, body); err != nil {
		return nil, err
	}
	return readMessage(stream)
}
