package gateway

import (
	"context"
	_ "embed"
	"net/http"

	"github.com/wilco-p2p/wilco/node"
)

// The probes, which need no token.
const (
	healthPath = "/healthz"
	readyPath  = "/readyz"
)

//go:embed openapi.yaml
var openAPI string

// Self is who the node is.
type Self struct {
	ID    string   `json:"id"`
	Addrs []string `json:"addrs"`
	Ready bool     `json:"ready"`
}

func (g *Gateway) self(w http.ResponseWriter, _ *http.Request) error {
	return writeJSON(w, Self{ID: g.node.ID(), Addrs: append([]string{}, g.node.Addrs()...), Ready: g.node.Ready()})
}

// Self asks the node who it is.
func (c *Client) Self(ctx context.Context) (self Self, err error) {
	err = c.exchange(ctx, http.MethodGet, pathOf("node"), nil, &self)
	return self, err
}

func (g *Gateway) health(w http.ResponseWriter, _ *http.Request) error {
	return writeJSON(w, map[string]string{"status": "ok"})
}

func (g *Gateway) ready(w http.ResponseWriter, r *http.Request) error {
	if !g.node.Ready() {
		return refused(node.ErrDraining, "the node is starting or shutting down")
	}
	return g.health(w, r)
}

func (g *Gateway) openAPI(w http.ResponseWriter, _ *http.Request) error {
	w.Header().Set("Content-Type", "application/yaml")
	_, _ = w.Write([]byte(openAPI)) // a client that has left needs no Problem
	return nil
}
