package web

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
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
	// Logger hears why the service could not be used. The default is slog.Default.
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
	return &Service{
		base:  b,
		conns: conns{scheme: b.url.Scheme, addr: addrOf(b.url), tls: cfg.TLS},
		log:   cmp.Or(cfg.Logger, slog.Default()),
	}, nil
}

// Close frees the idle connections. The others end with their requests.
func (s *Service) Close() error {
	s.conns.close()
	return nil
}

// Handle is the operation's node.Handler. A service that cannot be reached, or
// answers 429, did nothing. If its connection breaks before it has answered,
// the call is node.Unsure.
func (s *Service) Handle(ctx context.Context, call *node.Request) ([]byte, error) {
	req, err := s.request(ctx, call)
	if err != nil {
		return nil, node.BadRequest(err)
	}
	res, done, sent, err := s.conns.send(req) //nolint:bodyclose // done does
	if err != nil {
		return nil, s.failure(ctx, call, sent, err)
	}
	defer done()
	if forwarded(call) {
		s.adapt(res)
	}
	var reply []byte
	switch {
	case res.StatusCode == http.StatusTooManyRequests:
		return nil, fmt.Errorf("%s%s: %w", saidTooMany, excerpt(res), node.TryLater(waitOf(res)))
	case res.StatusCode < http.StatusOK:
		return nil, fmt.Errorf("the service answered HTTP %d, which cannot be carried", res.StatusCode)
	case res.StatusCode == http.StatusUnauthorized && call.Meta[metaKeyed] != "":
		return nil, challenge(res)
	case forwarded(call):
		reply, err = relay(call, encodeHead(res), res)
	case res.StatusCode < http.StatusMultipleChoices:
		reply, err = relay(call, new(bytes.Buffer), res)
	default:
		return nil, errorOf(res)
	}
	if err != nil {
		s.complain(ctx, call, err)
		return nil, fmt.Errorf("the service's HTTP %d answer broke off", res.StatusCode)
	}
	return reply, nil
}

func forwarded(call *node.Request) bool { return call.Meta[metaForwarded] != "" }

// request adds the node's own headers last, so that nothing of the caller's can touch them.
func (s *Service) request(ctx context.Context, call *node.Request) (*http.Request, error) {
	h, err := decodeHeader(call.Meta)
	if err != nil {
		return nil, err
	}
	scrub(h, notTheCallers)
	method, target, body := http.MethodPost, "/", call.Body
	if forwarded(call) {
		if method, target, body, err = decodeRequest(call.Body); err != nil {
			return nil, err
		}
	} else if h.Get("Content-Type") == "" {
		h.Set("Content-Type", typeOf(body))
	}
	url, err := s.base.resolve(method, target)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil { // whose text would give the URL away
		return nil, fmt.Errorf("%.20q of %.200q is not a valid HTTP request", method, target)
	}
	if h["User-Agent"] == nil {
		h.Set("User-Agent", "") // not Go's
	}
	describe(ctx, call, h)
	req.Header = h
	return req, nil
}

// typeOf matters because most frameworks parse no JSON that is not called so.
func typeOf(body []byte) string {
	if json.Valid(body) {
		return "application/json"
	}
	return "application/octet-stream"
}

// describe tells the service of the request that it is serving.
func describe(ctx context.Context, call *node.Request, h http.Header) {
	deadline, _ := ctx.Deadline()
	h.Set("Wilco-Caller", call.Caller)
	h.Set("Wilco-Op", call.Op)
	h.Set(gateway.HeaderKey, call.ID.String())
	h.Set(gateway.HeaderTimeout, strconv.FormatFloat(max(time.Until(deadline), time.Millisecond).Seconds(), 'f', 3, 64))
	h.Set(gateway.HeaderContext, call.Handoff())
	if call.Again {
		h.Set("Wilco-Again", "1")
	}
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(h))
}

// failure words a request that got no answer. Where the service lives is for the log alone.
func (s *Service) failure(ctx context.Context, call *node.Request, sent bool, err error) error {
	s.complain(ctx, call, err)
	if sent {
		return node.Unsure(fmt.Errorf("the connection to the service of %s broke after the request was written", call.Op))
	}
	return fmt.Errorf("the service cannot be reached: %w", node.TryLater(retryAfter))
}

func (s *Service) complain(ctx context.Context, call *node.Request, err error) {
	if ctx.Err() == nil {
		s.log.Warn("the HTTP service failed", "op", call.Op, "request", call.ID, "err", err)
	}
}
