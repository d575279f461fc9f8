package web

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
	"github.com/wilco-p2p/wilco/node/internal/a2a"
	"github.com/wilco-p2p/wilco/protocol"
)

// Caller makes calls: a *gateway.Gateway in its node's process, or a *gateway.Client.
type Caller interface {
	Call(ctx context.Context, q gateway.Request, reply io.Writer, progress func(gateway.Event)) (gateway.Info, error)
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
	// Timeout is the deadline of a request that has no Wilco-Timeout. The default
	// is the operation's.
	Timeout time.Duration
	// MaxBody is the longest request. The default is 16 MiB.
	MaxBody int
	// NoMessageKeys is for A2A clients that use one ID for several messages.
	// Their resends then start new tasks.
	NoMessageKeys bool
}

func (f *Forwarder) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := f.serve(w, r); err != nil {
		problemOf(err).ServeHTTP(w, r)
	}
}

// serve returns an error only if it has written nothing.
func (f *Forwarder) serve(w http.ResponseWriter, r *http.Request) error {
	if err := f.admit(r); err != nil {
		return gateway.Unread(r, err)
	}
	q, err := gateway.ReadRequest(w, r, f.Peer, f.Op, cmp.Or(f.MaxBody, protocol.DefaultMaxBody))
	if err != nil {
		return err
	}
	exchange := a2a.Recognize(r, q.Body)
	if f.NoMessageKeys && exchange != nil && exchange.Key != "" {
		exchange = nil
	}
	if err := f.encode(q, r, exchange); err != nil {
		return q.Unsent(err)
	}
	res, err := begin(f.Caller, *q, r).response()
	if e, ok := errors.AsType[*node.Error](err); ok && e.Code == node.ErrConflict && exchange != nil && q.Key == exchange.Key {
		e.Message = "another request had this messageId; give each message its own, or forward with --no-message-keys"
	}
	if err != nil {
		return err
	}
	defer res.Body.Close()
	if exchange != nil {
		if err := exchange.Mend(res.Response, res.base); err != nil {
			return res.invalid(err)
		}
	}
	res.write(w, r)
	return nil
}

func (f *Forwarder) admit(r *http.Request) error {
	host := (&url.URL{Host: r.Host}).Hostname()
	named := func(name string) bool { return strings.EqualFold(name, host) }
	switch {
	case host != "" && !plainIP(host) && !named("localhost") && !slices.ContainsFunc(f.Hosts, named):
		return refused(node.ErrDenied, "this port is not known as "+host+"; use an IP address such as 127.0.0.1, or allow the name with --host")
	case gateway.CrossSite(r):
		return refused(node.ErrDenied, "pages from other sites may not use this port")
	}
	return nil
}

// plainIP is false of 0.0.0.0, :: and ::ffff:127.0.0.1. They lead to loopback, yet
// a browser does not say which site's page made a GET to them.
func plainIP(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && !ip.IsUnspecified() && !ip.Is4In6()
}

// encode makes q, which holds r's body, stand for all of r.
func (f *Forwarder) encode(q *gateway.Request, r *http.Request, exchange *a2a.Exchange) error {
	if err := checkTarget(r.Method, r.RequestURI); err != nil {
		return refused(node.ErrBadRequest, err.Error())
	}
	h := r.Header.Clone()
	scrub(h, notTheCallers)
	h.Del("Origin") // it is this port's, which the service would take for another site
	if exchange != nil {
		h.Del("Accept-Encoding") // the answer has to be read
		if q.Body = exchange.Body; q.Key == "" && q.Step == "" {
			q.Key = exchange.Key
		}
	}
	q.Body, q.Meta = encodeRequest(r.Method, r.RequestURI, q.Body), encodeHeader(h)
	if q.Key != "" || q.Step != "" {
		q.Meta[metaKeyed] = "1"
	}
	q.Timeout = cmp.Or(q.Timeout, f.Timeout)
	if err := protocol.Meta(q.Meta).Check(); err != nil {
		return refused(node.ErrTooLarge, "the request's headers do not fit in a call: "+err.Error())
	}
	return nil
}

func refused(code node.Code, message string) *node.Error {
	return &node.Error{Code: code, Ran: node.RanNo, Message: message}
}

// problemOf keeps 429 for the service's own. Any other lack of capacity is 503.
func problemOf(err error) *gateway.Problem {
	p := gateway.ProblemOf(err)
	if p.Status == http.StatusTooManyRequests && !strings.HasPrefix(p.Detail, saidTooMany) {
		p.Status = http.StatusServiceUnavailable
	}
	return p
}

// write passes the response on, and never lets a part pass for all of it.
func (res *response) write(w http.ResponseWriter, r *http.Request) {
	w.Header()["Content-Type"] = nil // or the server would guess one
	maps.Copy(w.Header(), res.Header)
	w.WriteHeader(res.StatusCode)
	var out io.Writer = w
	if !res.whole {
		out = flushing{w}
		_, _ = out.Write(nil) // sends the head
	}
	if _, err := io.Copy(out, res.Body); err == nil {
		return
	}
	if !r.ProtoAtLeast(1, 1) {
		reset(w)
	}
	panic(http.ErrAbortHandler)
}

type flushing struct{ w http.ResponseWriter }

func (f flushing) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	return n, errors.Join(err, http.NewResponseController(f.w).Flush())
}

// reset is for HTTP/1.0, in which an orderly close is the end of the body.
func reset(w http.ResponseWriter) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // there is no other way to tell it
	}
	conn.Close()
}
