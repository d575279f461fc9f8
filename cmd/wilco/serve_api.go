package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/wilco-p2p/wilco/internal/file"
	"github.com/wilco-p2p/wilco/node/gateway"
)

const (
	apiTokenVar     = "WILCO_API_TOKEN"
	apiTokenFile    = "api-token"
	minAPIToken     = 16
	maxAPITokenFile = 64 << 10
	// apiLinger is how long the API has, once the node has closed, to tell its
	// clients what became of their calls.
	apiLinger = 2 * time.Second
)

// listenAPI opens the API's sockets. Their clients wait until serve is called.
func (s *server) listenAPI() (serve func(), err error) {
	socket, err := gateway.Listen(s.home)
	if err != nil {
		return nil, err
	}
	serveSocket := s.serveHTTP(socket, s.api)
	if s.apiAddr == "" {
		return serveSocket, nil
	}
	token, source, err := s.apiToken()
	if err != nil {
		return nil, err
	}
	tcp, err := net.Listen("tcp", strings.TrimSpace(s.apiAddr))
	if err != nil {
		return nil, advise(fmt.Errorf("--api: %w", err), "Give it a free HOST:PORT, such as 127.0.0.1:4711.")
	}
	serveTCP := s.serveHTTP(tcp, gateway.RequireToken(token, s.api))
	return func() {
		serveSocket()
		serveTCP()
		s.printf("local API on http://%s, with the token in %s", tcp.Addr(), source)
		if addr, ok := tcp.Addr().(*net.TCPAddr); ok && !addr.IP.IsLoopback() {
			s.notef("wilco: warning: other machines can reach the local API, and its token travels unencrypted")
		}
	}, nil
}

// serveHTTP returns the function that begins to serve h on l, until the server closes.
func (s *server) serveHTTP(l net.Listener, h http.Handler) (serve func()) {
	server := s.api.Server(h)
	s.onClose(func() error {
		ctx, cancel := context.WithTimeout(context.Background(), apiLinger)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			server.Close()
		}
		l.Close() // in case it was never served
		return nil
	})
	return func() {
		go func() {
			if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
				s.log.Error("an HTTP listener has failed", "addr", l.Addr(), "err", err)
			}
		}()
	}
}

// apiToken returns the token from the environment, or else the one in the directory,
// which it creates on first use.
func (s *server) apiToken() (token, source string, err error) {
	token, source = env(apiTokenVar), "$"+apiTokenVar
	if token == "" {
		source = filepath.Join(s.home, apiTokenFile)
		text, err := file.ReadText(source, maxAPITokenFile)
		if errors.Is(err, fs.ErrNotExist) {
			text = []byte(rand.Text() + "\n")
			err = os.WriteFile(source, text, 0o600)
		}
		if err != nil {
			return "", "", err
		}
		token = strings.TrimSpace(string(text))
	}
	if len(token) < minAPIToken {
		return "", "", advise(usagef("the API token in %s has %d characters, and needs at least %d", source, len(token), minAPIToken),
			"Give a longer one, or remove it to have one made.")
	}
	return token, source, nil
}
