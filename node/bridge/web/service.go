package web

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/wilco-p2p/wilco/node"
)

// Concurrency suits the pool of an operation that holds a connection for each call.
const Concurrency = 1024

// retryAfter is the wait for a service that is down, or is busy and names none.
const retryAfter = 250 * time.Millisecond

// ServiceConfig describes an HTTP service.
type ServiceConfig struct {
	// URL is where a plain call is posted. Forwarded requests stay at or under it.
	URL string
	// TLS is for an https URL. The default trusts the system's roots.
	TLS *tls.Config
	// Logger is told why the service could not be used. The default is slog.Default.
	Logger *slog.Logger
}

// Service does an operation's work by asking an HTTP service, once.
type Service struct {
	base  base
	conns conns
	log   *slog.Logger
}

// CheckURL reports why url cannot be a service's.
func CheckURL(url string) error {
	_, err := parseBase(url)
	return err
}

// NewService opens no connection.
func NewService(cfg ServiceConfig) (*Service, error) {
	b, err := parseBase(cfg.URL)
	if err != nil {
		return nil, err
	}
	s := &Service{base: b, conns: conns{addr: addrOf(b.url)}, log: cmp.Or(cfg.Logger, slog.Default())}
	if b.url.Scheme == "https" {
		secure := cmp.Or(cfg.TLS.Clone(), new(tls.Config))
		secure.ServerName, secure.NextProtos = cmp.Or(secure.ServerName, b.url.Hostname()), []string{"http/1.1"}
		s.conns.tls = secure
	}
	return s, nil
}

// Close frees the idle connections. The others end with their requests.
func (s *Service) Close() error {
	s.conns.close()
	return nil
}

// Handle is the operation's node.Handler. A service did nothing only if it cannot
// be reached, or says so with the header Wilco-Ran: no. If its connection breaks
// before its answer is whole, the run has crashed.
func (s *Service) Handle(ctx context.Context, call *node.Request) ([]byte, error) {
	req, err := s.request(ctx, call)
	if err != nil {
		return nil, node.BadRequest(err)
	}
	res, done, sent, err := s.conns.send(ctx, req) //nolint:bodyclose // done does
	if err != nil {
		s.complain(ctx, call, err)
		if !sent {
			return nil, fmt.Errorf("the service cannot be reached: %w", node.TryLater(retryAfter))
		}
		return nil, crash(call, "before it answered")
	}
	defer done()
	head := new(bytes.Buffer)
	switch {
	case res.StatusCode < http.StatusOK:
		return nil, fmt.Errorf("the service answered HTTP %d, which cannot be carried", res.StatusCode)
	case forwarded(call):
		s.adapt(req, res)
		head = encodeHead(res)
	case res.StatusCode >= http.StatusMultipleChoices:
		return nil, errorOf(res)
	}
	reply, err := relay(call, head, res)
	if err != nil {
		s.complain(ctx, call, err)
		return nil, crash(call, fmt.Sprintf("part way through its HTTP %d answer", res.StatusCode))
	}
	return reply, nil
}

func forwarded(call *node.Request) bool { return call.Meta[metaForwarded] != "" }

// crash does not say where the service lives, which is for the log alone.
func crash(call *node.Request, when string) error {
	return node.Crashed(fmt.Errorf("the HTTP service behind %s died, or dropped its connection, %s", call.Op, when))
}

func (s *Service) complain(ctx context.Context, call *node.Request, err error) {
	if ctx.Err() == nil {
		s.log.Warn("the HTTP service failed", "op", call.Op, "request", call.ID, "err", err)
	}
}
