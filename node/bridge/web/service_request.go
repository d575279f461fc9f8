package web

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"golang.org/x/net/http/httpguts"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
	"github.com/wilco-p2p/wilco/protocol"
)

// request is what a service is sent.
type request struct {
	method, target, host string
	header               http.Header
	body                 []byte
	// port and echo are what a Forwarder gave as headerPort and headerEcho.
	port, echo string
	// user stands for the caller and its credentials.
	user user
}

// user is who may share a connection. A service may take what one request left
// unread for the start of the next, or authenticate a connection as NTLM does.
type user struct {
	caller      string
	credentials protocol.Fingerprint
}

// takesBody reports whether every service expects a body with the request's method.
func (r *request) takesBody() bool {
	return r.method == http.MethodPost || r.method == http.MethodPut || r.method == http.MethodPatch
}

// mayLeaveBody reports whether a service that gave this status may not have read
// the body, so that its connection is in no state for another request.
func (r *request) mayLeaveBody(status int) bool {
	return len(r.body) > 0 && (!r.takesBody() || status >= http.StatusMultipleChoices)
}

func (r *request) path() string {
	path, _, _ := strings.Cut(r.target, "?")
	return path
}

// writeTo gives a short request one write.
func (r *request) writeTo(w io.Writer) error {
	head := bytes.NewBuffer(fmt.Appendf(make([]byte, 0, 1<<10), "%s %s HTTP/1.1\r\nHost: %s\r\n", r.method, r.target, r.host))
	_ = r.header.Write(head) // a Buffer takes everything
	if len(r.body) > 0 || r.takesBody() {
		fmt.Fprintf(head, "Content-Length: %d\r\n", len(r.body))
	}
	if len(r.body) > 0 && !r.takesBody() {
		head.WriteString("Connection: close\r\n") // or a service that expects no body reads it as a request
	}
	head.WriteString("\r\n")
	start := min(len(r.body), 4<<10)
	head.Write(r.body[:start])
	_, err := w.Write(head.Bytes())
	if err == nil && start < len(r.body) {
		_, err = w.Write(r.body[start:])
	}
	return err
}

// request adds the node's own headers last, so that nothing of the caller's can touch them.
func (s *Service) request(ctx context.Context, call *node.Request) (*request, error) {
	h, err := decodeHeader(call.Meta)
	if err != nil {
		return nil, err
	}
	req := &request{method: http.MethodPost, target: "/", host: s.base.url.Host, header: h, body: call.Body, echo: h.Get(headerEcho)}
	req.user = user{call.Caller, protocol.NewMetaFingerprint(node.ID{}, call.Meta)}
	if scheme, host, _ := strings.Cut(h.Get(headerPort), "://"); (scheme == "http" || scheme == "https") && host != "" && httpguts.ValidHostHeader(host) {
		req.port = scheme + "://" + host
	}
	firstID, _ := protocol.ParseID(h.Get(headerFirstID)) // zero unless this is a resend
	scrub(h, notTheCallers)
	if forwarded(call) {
		req.method, req.target, req.body, err = decodeRequest(call.Body)
		if err != nil {
			return nil, err
		}
	} else if h.Get("Content-Type") == "" {
		h.Set("Content-Type", typeOf(req.body))
	}
	req.target, err = s.base.resolve(req.method, req.target)
	if err != nil {
		return nil, err
	}
	if isOAuthMetadata(req.method, req.path()) {
		h.Del("Accept-Encoding") // the answer has to be read
	}
	h.Set(gateway.HeaderKey, protocol.GlobalID(call.Caller, cmp.Or(firstID, call.ID)).String())
	describe(ctx, call, h)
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
	h.Set("Wilco-Request-Id", call.ID.String())
	h.Set(gateway.HeaderTimeout, strconv.FormatFloat(max(time.Until(deadline), time.Millisecond).Seconds(), 'f', 3, 64))
	h.Set(gateway.HeaderContext, call.Handoff())
	if call.Again {
		h.Set("Wilco-Again", "1")
	}
	meta := url.Values{}
	for key, value := range ownMeta(call.Meta) {
		meta.Set(key, value)
	}
	if len(meta) > 0 {
		h.Set(headerMeta, meta.Encode())
	}
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(h))
}
