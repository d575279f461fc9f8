// Package gateway is a node's local HTTP API, and a Go client for it.
//
// Whoever can reach a [Gateway] acts as its node. [Listen] opens the socket in
// the node's directory, which only its owner can use; on TCP, put [RequireToken]
// in front. openapi.yaml describes every route.
package gateway

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/internal/millis"
	"github.com/wilco-p2p/wilco/node/monitor"
	"github.com/wilco-p2p/wilco/protocol"
)

// Config is what a Gateway offers. Only Node is required.
type Config struct {
	Node *node.Node
	// Monitor, which watches Node, adds the routes for status, traces and metrics.
	Monitor *monitor.Monitor
	// MaxBody is the longest request body. The default is 16 MiB.
	MaxBody int
	// Logger gets the HTTP server's complaints. The default is slog.Default.
	Logger *slog.Logger
}

// Gateway is the local API as an http.Handler.
type Gateway struct {
	cfg     Config
	node    *node.Node
	mux     *http.ServeMux
	pending pending
}

// route is one operation of the API. An error that serve returns, before it has
// written anything, becomes a Problem.
type route struct {
	pattern string
	serve   func(http.ResponseWriter, *http.Request) error
}

// routes is the whole API. Each has its entry in openapi.yaml.
func (g *Gateway) routes() []route {
	return []route{
		{"POST /v1/call/{peer}/{op...}", g.call},
		{"POST /v1/stream/{peer}/{op...}", g.stream},
		{"DELETE /v1/streams/{handle}", g.cancelStream},

		{"POST /v1/send/{peer}/{op...}", g.enqueue},
		{"GET /v1/requests", g.requests},
		{"GET /v1/requests/{id}", serveQuery(g.node.Result)},
		{"POST /v1/requests/{id}/cancel", serveQuery(g.node.Cancel)},
		{"POST /v1/requests/{id}/resolve", g.resolve},

		{"GET /v1/ping/{peer}", g.ping},

		{"GET /v1/peers", g.peers},
		{"PUT /v1/peers/{peer}", g.addPeer},
		{"DELETE /v1/peers/{peer}", g.removePeer},
		{"POST /v1/peers/{peer}/allow", g.allowPeer},
		{"POST /v1/peers/{peer}/revoke", g.revokePeer},
		{"POST /v1/invites", g.invite},
		{"DELETE /v1/invites", g.withdrawInvites},
		{"POST /v1/join", g.join},

		{"GET /v1/status", g.monitored(g.status)},
		{"GET /v1/traces/{id}", g.monitored(g.trace)},
		{"GET /v1/chain", g.monitored(g.chain)},
		{"GET /metrics", g.monitored(g.metrics)},

		{"GET " + healthPath, g.health},
		{"GET " + readyPath, g.ready},
		{"GET /v1/node", g.self},
		{"GET /v1/openapi.yaml", g.openAPI},
	}
}

// New returns the API of cfg.Node, which the caller starts and closes.
func New(cfg Config) *Gateway {
	cfg.MaxBody = cmp.Or(cfg.MaxBody, protocol.DefaultMaxBody)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	g := &Gateway{cfg: cfg, node: cfg.Node, mux: http.NewServeMux()}
	for _, route := range g.routes() {
		g.mux.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) {
			if err := route.serve(w, r); err != nil {
				ProblemOf(err).ServeHTTP(w, r)
			}
		})
	}
	g.mux.HandleFunc("/", g.noRoute)
	return g
}

func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	g.mux.ServeHTTP(w, r)
}

// noRoute answers what the mux would, as a Problem.
func (g *Gateway) noRoute(w http.ResponseWriter, r *http.Request) {
	other := r.Clone(r.Context())
	for _, other.Method = range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
		if _, pattern := g.mux.Handler(other); pattern != "/" {
			w.Header().Add("Allow", other.Method)
		}
	}
	if method := w.Header().Get("Allow"); method != "" {
		turnAway(w, r, http.StatusMethodNotAllowed, node.ErrBadRequest, "%s takes %s, not %s", r.URL.Path, method, r.Method)
		return
	}
	turnAway(w, r, http.StatusNotFound, node.ErrBadRequest, "there is no route %s; GET /v1/openapi.yaml lists them", r.URL.Path)
}

// Server returns an HTTP server for h, which is g or wraps it.
func (g *Gateway) Server(h http.Handler) *http.Server { return NewServer(h, g.cfg.Logger) }

// NewServer returns an HTTP server that bounds idle clients, but not long calls.
func NewServer(h http.Handler, log *slog.Logger) *http.Server {
	return &http.Server{
		Handler:           h,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
}

// decodeBody reads one JSON value, if the body has any. It refuses unknown keys
// and whatever follows the value, because with "ops" misspelt or misplaced a
// grant would be of everything.
func decodeBody(w http.ResponseWriter, r *http.Request, limit int64, v any) error {
	body := json.NewDecoder(http.MaxBytesReader(w, r.Body, limit))
	body.DisallowUnknownFields()
	err := body.Decode(v)
	if err == nil {
		_, err = body.Token()
		err = cmp.Or(err, errors.New("there is more after its first value"))
	}
	if !errors.Is(err, io.EOF) {
		return refused(node.ErrBadRequest, "the JSON body: %v", err)
	}
	return nil
}

// writeJSON answers 200 with v.
func writeJSON(w http.ResponseWriter, v any) error {
	text, err := json.Marshal(v)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(append(text, '\n')) // a client that has left needs no Problem
	return nil
}

// Millis is a duration that JSON carries as a number of milliseconds.
type Millis = millis.Millis

// ToMillis keeps d to the microsecond.
func ToMillis(d time.Duration) Millis { return millis.Of(d) }
