package monitor

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"strings"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/protocol"
)

//go:embed dashboard
var dashboardFiles embed.FS

// contentPolicy lets the page load its own files and nothing else, be framed by
// nobody, and turn no string into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Source is what a dashboard shows: a Monitor, or a client of a node's local API.
type Source interface {
	Chain(ctx context.Context, peers ...string) (Chain, error)
	Trace(ctx context.Context, id node.ID, peers ...string) (Trace, error)
}

// ServeDashboard serves a live page of the chain around source and peers, at a
// HOST:PORT on loopback. The server's URL holds a new secret, without which
// neither another site's page nor another user of the machine gets anything.
func ServeDashboard(addr string, source Source, peers ...string) (*Server, error) {
	if addr = strings.TrimSpace(addr); strings.HasPrefix(addr, ":") {
		addr = "127.0.0.1" + addr
	}
	if !isLoopback(addr) {
		return nil, fmt.Errorf("the dashboard listens only on loopback, as at 127.0.0.1:4712, and not at %q; reach it from elsewhere through ssh -L", addr)
	}
	l, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("cannot serve the dashboard: %w", err)
	}
	files, _ := fs.Sub(dashboardFiles, "dashboard") // the name is valid
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(files))
	// These are POSTs because a browser tells where those came from.
	mux.Handle("POST /chain", asJSON(func(r *http.Request) (any, error) { return source.Chain(r.Context(), peers...) }))
	mux.Handle("POST /trace", asJSON(func(r *http.Request) (any, error) {
		id, err := protocol.ParseID(r.URL.Query().Get("id"))
		if err != nil {
			return nil, err
		}
		return source.Trace(r.Context(), id, peers...)
	}))
	secret := strings.ToLower(rand.Text())
	return serve(l, "/"+secret+"/", forLoopback(http.NewCrossOriginProtection().Handler(under(secret, mux)))), nil
}

// under serves next beneath a secret path.
func under(secret string, next http.Handler) http.Handler {
	next = http.StripPrefix("/"+secret, next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cache-Control", "no-store")
		switch given, _, slash := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/"); {
		case subtle.ConstantTimeCompare([]byte(given), []byte(secret)) != 1:
			http.Error(w, "open the whole address that the dashboard gave when it started", http.StatusNotFound)
		case !slash:
			http.Redirect(w, r, "/"+secret+"/", http.StatusFound)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// asJSON answers with what get returns, or with its error as {"error": text}.
func asJSON(get func(*http.Request) (any, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v, err := get(r)
		if err != nil {
			text := err.Error()
			if e, ok := errors.AsType[*node.Error](err); ok {
				text = cmp.Or(e.Message, text)
			}
			v = map[string]string{"error": text}
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(v) // fails only if the client has left
	})
}
