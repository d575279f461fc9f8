package main

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"math/big"
	"net"
	"time"

	"github.com/wilco-p2p/wilco/node"
)

// system is a way to make a call. Every one echoes, over TLS 1.3.
type system struct {
	// serve listens, calls ready with its address, and returns when ctx ends.
	serve func(ctx context.Context, s setup, ready func(addr string)) error
	dial  func(ctx context.Context, s setup) (caller, error)
	// worker is set if the work is done behind a broker, by a third process.
	worker string
}

// The systems' names.
const (
	wilco     = "Wilco"
	wilcoTCP  = "Wilco on TCP"
	wilcoDisk = "Wilco on disk"
	grpcGo    = "grpc-go"
	natsCore  = "NATS"
	jetStream = "JetStream"
	netHTTP   = "net/http"
	bareQUIC  = "bare quic-go"
)

func systems() map[string]system {
	return map[string]system{
		wilco:        {serve: serveWilco, dial: dialWilco},
		wilcoTCP:     {serve: serveWilco, dial: dialWilco},
		wilcoDisk:    {serve: serveWilco, dial: dialWilco},
		wilcoRelayed: {serve: serveRelay, dial: dialRelayed, worker: behindRelay},
		behindRelay:  {serve: serveBehindRelay},
		grpcGo:       {serve: serveGRPC, dial: dialGRPC},
		natsCore:     {serve: serveNATS, dial: dialNATS, worker: "responder"},
		"responder":  {serve: respondOnNATS},
		jetStream:    {serve: serveNATS, dial: dialJetStream},
		netHTTP:      {serve: serveHTTP, dial: dialHTTP},
		bareQUIC:     {serve: serveQUIC, dial: dialQUIC},
	}
}

// caller makes calls from many goroutines.
type caller interface {
	echo(ctx context.Context, body []byte) ([]byte, error)
}

// streamer asks for count chunks of size bytes, each beginning with its number.
type streamer interface {
	stream(ctx context.Context, count, size int, each func([]byte)) error
}

// setup is what the two ends of a system share.
type setup struct {
	System string
	// Host is the IP address to listen on, with Port unless that is zero. Addr is where it did.
	Host string
	Port int
	Addr string
	// Dir is the server's, and CallerDir holds the identity of its Callers.
	Dir, CallerDir string
	Callers        []string
	Cert, Key      []byte
}

func (b *bench) newSetup(system string) (s setup, err error) {
	s = setup{System: system, Host: "127.0.0.1"}
	s.Dir, err = b.tempDir()
	if err != nil {
		return s, err
	}
	s.CallerDir, err = b.tempDir()
	if err != nil {
		return s, err
	}
	id, err := node.Identify(s.CallerDir)
	if err != nil {
		return s, err
	}
	s.Callers = []string{id}
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return s, err
	}
	template := &x509.Certificate{SerialNumber: big.NewInt(1), DNSNames: []string{"bench"}, NotAfter: time.Now().Add(24 * time.Hour)}
	s.Key = private
	s.Cert, err = x509.CreateCertificate(rand.Reader, template, template, public, private)
	return s, err
}

func (s setup) listenAddr() string {
	return (&net.TCPAddr{IP: net.ParseIP(s.Host), Port: s.Port}).String()
}

func (s setup) serverTLS() *tls.Config {
	cert := tls.Certificate{Certificate: [][]byte{s.Cert}, PrivateKey: ed25519.PrivateKey(s.Key)}
	return &tls.Config{Certificates: []tls.Certificate{cert}, MinVersion: tls.VersionTLS13}
}

func (s setup) clientTLS() *tls.Config {
	roots := x509.NewCertPool()
	if cert, err := x509.ParseCertificate(s.Cert); err == nil {
		roots.AddCert(cert)
	}
	return &tls.Config{RootCAs: roots, ServerName: "bench", MinVersion: tls.VersionTLS13}
}

func serveSystem(ctx context.Context, s setup, say func(any)) error {
	return systems()[s.System].serve(ctx, s, func(addr string) { say(addr) })
}

// server is a system's serving processes.
type server struct {
	setup
	*child
	worker *child
}

// serve starts a system, in netns unless that is empty.
func (b *bench) serve(ctx context.Context, s setup, netns string) (*server, error) {
	main, err := b.start(ctx, launch{role: "serve", args: s, label: s.System, netns: netns}, &s.Addr)
	if err != nil {
		return nil, err
	}
	srv := &server{setup: s, child: main}
	s.System = systems()[s.System].worker
	if s.System != "" {
		srv.worker, err = b.start(ctx, launch{role: "serve", args: s, label: s.System, netns: netns}, new(string))
	}
	return srv, err
}

// serveNew starts a system on loopback, with nothing stored.
func (b *bench) serveNew(ctx context.Context, system string) (*server, error) {
	s, err := b.newSetup(system)
	if err != nil {
		return nil, err
	}
	return b.serve(ctx, s, "")
}

func (s *server) stop() {
	if s.worker != nil {
		s.worker.stop()
	}
	s.child.stop()
}
