package gateway

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/wilco-p2p/wilco/internal/timespan"
	"github.com/wilco-p2p/wilco/node"
)

// The headers of a call.
const (
	HeaderKey     = "Idempotency-Key"
	headerStep    = "Wilco-Step"
	HeaderTimeout = "Wilco-Timeout"
	// HeaderContext carries a node.Request's Handoff.
	HeaderContext   = "Wilco-Context"
	headerMeta      = "Wilco-Meta"
	headerOpenEnded = "Wilco-Open-Ended"
)

// header is the inverse of readHeader.
func (q *Request) header() http.Header {
	h := http.Header{}
	for name, value := range map[string]string{
		HeaderContext: q.Context, headerMeta: encodeMeta(q.Meta), "traceparent": q.TraceParent, "tracestate": q.TraceState,
	} {
		if value = strings.TrimSpace(value); value != "" {
			h.Set(name, value)
		}
	}
	if q.Step != "" {
		h.Set(headerStep, q.Step)
	}
	if q.Key != "" {
		h.Set(HeaderKey, `"`+strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(q.Key)+`"`)
	}
	if q.Timeout != 0 {
		h.Set(HeaderTimeout, q.Timeout.String())
	}
	if q.OpenEnded != 0 {
		h.Set(headerOpenEnded, q.OpenEnded.String())
	}
	return h
}

// readRequest reads a call to the route's {peer} and {op}.
func (g *Gateway) readRequest(w http.ResponseWriter, r *http.Request) (*Request, error) {
	return g.ReadRequest(w, r, r.PathValue("peer"), r.PathValue("op"), g.cfg.MaxBody)
}

// readHeader fills in what r's headers say of the call, and checks it.
func (q *Request) readHeader(r *http.Request) error {
	h := r.Header
	q.Key, q.Step, q.Context = unquote(h.Get(HeaderKey)), h.Get(headerStep), h.Get(HeaderContext)
	q.TraceParent, q.TraceState = h.Get("traceparent"), h.Get("tracestate")
	for name, value := range map[string]string{HeaderKey: q.Key, headerStep: q.Step} {
		if given := len(h.Values(name)); given > 1 || given == 1 && value == "" {
			return refused(node.ErrBadRequest, "%s is empty or given twice", name)
		}
	}
	var badTimeout, badLimit, badMeta error
	q.Timeout, badTimeout = timeoutOf(r)
	q.OpenEnded, badLimit = durationOf(r, headerOpenEnded)
	q.Meta, badMeta = decodeMeta(h.Get(headerMeta))
	if err := cmp.Or(badTimeout, badLimit, badMeta); err != nil {
		return q.Unsent(err)
	}
	return q.Check()
}

// unquote reads a key with or without the quotes that the IETF's draft asks for.
func unquote(key string) string {
	if len(key) < 2 || key[0] != '"' || key[len(key)-1] != '"' {
		return key
	}
	return strings.NewReplacer(`\\`, `\`, `\"`, `"`).Replace(key[1 : len(key)-1])
}

func timeoutOf(r *http.Request) (time.Duration, error) { return durationOf(r, HeaderTimeout) }

func durationOf(r *http.Request, header string) (time.Duration, error) {
	text := r.Header.Get(header)
	if text == "" {
		return 0, nil
	}
	d, err := timespan.Parse(text)
	if err != nil {
		return 0, refused(node.ErrBadRequest, "%s: %v", header, err)
	}
	return d, nil
}

func encodeMeta(meta map[string]string) string {
	values := url.Values{}
	for key, value := range meta {
		values.Set(key, value)
	}
	return values.Encode()
}

func decodeMeta(text string) (map[string]string, error) {
	values, err := url.ParseQuery(text)
	if err != nil {
		return nil, refused(node.ErrBadRequest, "%s is not of the form a=1&b=2: %v", headerMeta, err)
	}
	meta := make(map[string]string, len(values))
	for key := range values {
		meta[key] = values.Get(key)
	}
	return meta, nil
}
