package main

import (
	"context"
	"errors"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"
)

func serveNATS(ctx context.Context, s setup, ready func(string)) error {
	server, err := natsserver.NewServer(&natsserver.Options{
		Host: s.Host, Port: natsserver.RANDOM_PORT, TLSConfig: s.serverTLS(), TLSTimeout: 5, NoSigs: true, MaxPayload: 2 * mib,
		JetStream: s.System == jetStream, StoreDir: s.Dir, SyncAlways: true,
	})
	if err != nil {
		return err
	}
	server.Start()
	defer server.Shutdown()
	if !server.ReadyForConnections(10 * time.Second) {
		return errors.New("the NATS server did not start")
	}
	ready(server.ClientURL())
	<-ctx.Done()
	return nil
}

func connectNATS(s setup) (*nats.Conn, error) {
	return nats.Connect(s.Addr, nats.Secure(s.clientTLS()))
}

func respondOnNATS(ctx context.Context, s setup, ready func(string)) error {
	conn, err := connectNATS(s)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.QueueSubscribe("echo", "workers", func(m *nats.Msg) { _ = m.Respond(m.Data) })
	if err := errors.Join(err, conn.Flush()); err != nil {
		return err
	}
	ready(s.Addr)
	<-ctx.Done()
	return nil
}

type natsCaller struct{ *nats.Conn }

func dialNATS(_ context.Context, s setup) (caller, error) {
	conn, err := connectNATS(s)
	return natsCaller{conn}, err
}

func (c natsCaller) echo(ctx context.Context, body []byte) ([]byte, error) {
	m, err := c.RequestWithContext(ctx, "echo", body)
	if err != nil {
		return nil, err
	}
	return m.Data, nil
}

// jetStreamCaller only stores each message, under an ID, and waits for the
// acknowledgement. No consumer runs, which is in JetStream's favour.
type jetStreamCaller struct{ jetstream.JetStream }

func dialJetStream(ctx context.Context, s setup) (caller, error) {
	conn, err := connectNATS(s)
	if err != nil {
		return nil, err
	}
	js, err := jetstream.New(conn)
	if err == nil {
		_, err = js.CreateOrUpdateStream(ctx, jetstream.StreamConfig{Name: "ECHO", Subjects: []string{"echo"}})
	}
	return jetStreamCaller{js}, err
}

func (c jetStreamCaller) echo(ctx context.Context, body []byte) ([]byte, error) {
	ack, err := c.Publish(ctx, "echo", body, jetstream.WithMsgID(nuid.Next()))
	if err == nil && ack.Duplicate {
		err = errors.New("a new message was taken for a duplicate")
	}
	return body, err
}
