package web

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// fold is a header's name as a CGI or WSGI server sees it, where Wilco_Caller
// and wilco-caller are one.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return '-'
	}, strings.ToLower(name))
}

// hopByHop reports whether a folded name is about one connection (RFC 9110, 7.6.1).
func hopByHop(name string) bool {
	switch name {
	case "connection", "keep-alive", "proxy-connection", "proxy-authenticate", "proxy-authorization",
		"te", "trailer", "transfer-encoding", "upgrade":
		return true
	}
	return false
}

// ours reports whether a folded name is one that only a node may write.
func ours(name string) bool { return strings.HasPrefix(name, "wilco-") }

// notTheCallers reports whether a folded name is one that a service would
// believe of its neighbour, which a remote caller is not.
func notTheCallers(name string) bool {
	switch name {
	case "idempotency-key", "traceparent", "tracestate",
		"host", "content-length", "expect",
		"forwarded", "x-real-ip", "x-original-url", "x-rewrite-url", "proxy":
		return true
	}
	return ours(name) || strings.HasPrefix(name, "x-forwarded-")
}

// scrub removes the hop-by-hop headers, those that Connection names, and the barred ones.
func scrub(h http.Header, barred func(folded string) bool) {
	for _, list := range slices.Clone(h["Connection"]) {
		for name := range strings.SplitSeq(list, ",") {
			h.Del(strings.TrimSpace(name))
		}
	}
	maps.DeleteFunc(h, func(name string, _ []string) bool {
		name = fold(name)
		return hopByHop(name) || barred(name)
	})
}

func checkHeader(h http.Header) error {
	for name, values := range h {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(strings.Join(values, "")) {
			return fmt.Errorf("the header %q has a character that HTTP does not allow", name)
		}
	}
	return nil
}
