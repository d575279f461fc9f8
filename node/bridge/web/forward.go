package web

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
	"github.com/wilco-p2p/wilco/node/internal/a2a"
	"github.com/wilco-p2p/wilco/protocol"
)

// Caller makes calls: a *gateway.Gateway in its node's process, or a *gateway.Client.
type Caller interface {
	ReadRequest(w http.ResponseWriter, r *http.Request, peer, op string, maxBody int) (*gateway.Request, error)
	Call(ctx context.Context, q gateway.Request, reply io.Writer, progress func(gateway.Event)) (gateway.Info, error)
	Result(ctx context.Context, q node.Query) (gateway.RequestStatus, error)
}

// Forwarder is an http.Handler that has a peer's [Service] answer each request.
// Whoever can reach it calls that operation as this node, except that it refuses
// what a browser sends for another site's page.
//
// A request with an Idempotency-Key, or an A2A message, is a keyed call, and
// goes on if its client hangs up. Any other is then cancelled.
type Forwarder struct {
	Caller   Caller
	Peer, Op string
	// Hosts are the names by which clients may address it, beside IP addresses
	// and localhost. Any other could be a page's own, rebound to this machine.
	Hosts []string
	// Origins are the other sites and desktop apps whose pages may use it; see
	// [ParseOrigin]. The service sees their Origin, and answers for CORS itself.
	Origins []string
	// Timeout is the deadline of a request that has no Wilco-Timeout. The default
	// is the operation's, if its operator set one. Otherwise a stream of events
	// lasts as long as its client does.
	Timeout time.Duration
	// MaxBody is the longest request. The default is 16 MiB.
	MaxBody int
	// NoMessageKeys is for A2A clients that use one ID for several messages.
	// Their resends then start new tasks.
	NoMessageKeys bool

	once    sync.Once
	lookups chan struct{}
}

func (f *Forwarder) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := f.serve(w, r); err != nil {
		if f.fromNamedOrigin(r) {
			w.Header().Set("Access-Control-Allow-Origin", r.Header.Get("Origin")) // or its page could not read why
		}
		problemOf(err).ServeHTTP(w, r)
	}
}

// serve returns an error only if it has written nothing.
func (f *Forwarder) serve(w http.ResponseWriter, r *http.Request) error {
	if err := f.admit(r); err != nil {
		return gateway.Unread(r, err)
	}
	if f.Timeout > 0 && r.Header.Get(gateway.HeaderTimeout) == "" {
		r = r.Clone(r.Context())
		r.Header.Set(gateway.HeaderTimeout, f.Timeout.String()) // so that it bounds the wait for room too
	}
	q, err := f.Caller.ReadRequest(w, r, f.Peer, f.Op, cmp.Or(f.MaxBody, protocol.DefaultMaxBody))
	if err != nil {
		return err
	}
	defer q.Release()
	ctx, stop := untilHangUp(r.Context())
	defer stop()
	res, err := f.send(q, r.WithContext(ctx))
	if err != nil {
		return err
	}
	defer res.Close()
	res.write(q.Respond(w), r)
	return nil
}

// untilHangUp returns a context that ends with a server's request. Its cause is then
// gateway.ErrHungUp, which leaves a keyed call running.
func untilHangUp(request context.Context) (_ context.Context, stop func() bool) {
	ctx, end := context.WithCancelCause(context.WithoutCancel(request))
	return ctx, context.AfterFunc(request, func() { end(gateway.ErrHungUp) })
}

// send has the service answer r, whose body q holds. The call lasts until the
// response is closed, or r's context ends.
func (f *Forwarder) send(q *gateway.Request, r *http.Request) (*response, error) {
	exchange := a2a.Recognize(r, q.Body)
	if f.NoMessageKeys && exchange != nil && exchange.Key != "" {
		exchange = nil
	}
	if err := f.encode(q, r, exchange); err != nil {
		return nil, q.Unsent(err)
	}
	res, err := f.ask(q, r, exchange)
	if err != nil || exchange == nil {
		return res, err
	}
	if err := exchange.Mend(res.Response, res.port()); err != nil {
		return nil, res.invalid(err)
	}
	return res, nil
}

func (f *Forwarder) ask(q *gateway.Request, r *http.Request, exchange *a2a.Exchange) (*response, error) {
	if !keyed(q) {
		return begin(f.Caller, *q, r).response()
	}
	message := exchange != nil && exchange.Key != ""
	res, err := newKeyedRequest(f, *q, r, message).response()
	if e, ok := errors.AsType[*node.Error](err); ok && e.Code == node.ErrConflict && message && q.Key == exchange.Key {
		e.Message = "this messageId came before in another request, or with other credentials; give each message its own, or forward with --no-message-keys"
	}
	return res, err
}

func keyed(q *gateway.Request) bool { return q.Key != "" || q.Step != "" }

// encode makes q, which holds r's body, stand for all of r.
func (f *Forwarder) encode(q *gateway.Request, r *http.Request, exchange *a2a.Exchange) error {
	if err := checkTarget(r.Method, r.RequestURI); err != nil {
		return refused(node.ErrBadRequest, err.Error())
	}
	h := r.Header.Clone()
	scrub(h, notTheCallers)
	h.Set(headerPort, originOf(r))
	if !gateway.CrossSite(r) {
		h.Del("Origin") // it is this port's, which the service would take for another site
	}
	if exchange != nil {
		h.Del("Accept-Encoding")                   // the answer has to be read
		q.Body, exchange.Body = exchange.Body, nil // only one copy is counted against the node's memory
		if !keyed(q) {
			q.Key = exchange.Key
		}
	}
	meta := encodeHeader(h)
	maps.Insert(meta, ownMeta(q.Meta))
	q.Body, q.Meta = encodeRequest(r.Method, r.RequestURI, q.Body), meta
	q.OpenEnded = lifetime(r, keyed(q), exchange != nil && exchange.Streams)
	if err := protocol.Meta(q.Meta).Check(); err != nil {
		return refused(node.ErrTooLarge, "the request's headers do not fit in a call: "+err.Error())
	}
	return nil
}

// lifetime is a request's deadline if nobody has set one, or zero for the usual.
// It is fixed before the response shows whether it is a stream. It is not always
// the longest, because the peer remembers a cancelled call until its deadline, and
// a keyed one goes on without its client.
func lifetime(r *http.Request, keyed, streams bool) time.Duration {
	streams = streams || strings.Contains(strings.ToLower(strings.Join(r.Header["Accept"], ",")), eventStream)
	subscribes := r.Method == http.MethodGet || r.Header.Get("Mcp-Method") == "subscriptions/listen"
	switch {
	case !keyed && streams && subscribes:
		return protocol.MaxTimeout
	case !keyed || streams:
		return 24 * time.Hour
	}
	return 0
}

func refused(code node.Code, message string) *node.Error {
	return &node.Error{Code: code, Ran: node.RanNo, Message: message}
}

// codeOfEnded is the error code for a context that has ended.
func codeOfEnded(ctx context.Context) node.Code {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return node.ErrDeadline
	}
	return node.ErrCancelled
}

// problemOf reports a lack of capacity as 503, so that a 429 always comes from the service.
func problemOf(err error) *gateway.Problem {
	p := gateway.ProblemOf(err)
	if p.Status == http.StatusTooManyRequests {
		p.Status = http.StatusServiceUnavailable
	}
	return p
}
