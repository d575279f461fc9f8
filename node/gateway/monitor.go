package gateway

import (
	"context"
	"net/http"
	"net/url"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/monitor"
)

// monitored is serve for a gateway that has a Monitor.
func (g *Gateway) monitored(serve func(http.ResponseWriter, *http.Request) error) func(http.ResponseWriter, *http.Request) error {
	if g.cfg.Monitor != nil {
		return serve
	}
	return func(http.ResponseWriter, *http.Request) error {
		return refused(node.ErrNotFound, "this node runs no monitor")
	}
}

func (g *Gateway) status(w http.ResponseWriter, _ *http.Request) error {
	return writeJSON(w, g.cfg.Monitor.Status())
}

// Status asks the node what it is doing.
func (c *Client) Status(ctx context.Context) (status monitor.Status, err error) {
	err = c.exchange(ctx, http.MethodGet, pathOf("status"), nil, &status)
	return status, err
}

func (g *Gateway) trace(w http.ResponseWriter, r *http.Request) error {
	id, err := idOf(r)
	if err != nil {
		return err
	}
	trace, err := g.cfg.Monitor.Trace(r.Context(), id, r.URL.Query()["peer"]...)
	if err != nil {
		return err
	}
	return writeJSON(w, trace)
}

// Trace is monitor.Monitor's.
func (c *Client) Trace(ctx context.Context, id node.ID, peers ...string) (trace monitor.Trace, err error) {
	err = c.exchange(ctx, http.MethodGet, pathOf("traces", id.String())+alsoAsk(peers), nil, &trace)
	return trace, err
}

func (g *Gateway) chain(w http.ResponseWriter, r *http.Request) error {
	chain, err := g.cfg.Monitor.Chain(r.Context(), r.URL.Query()["peer"]...)
	if err != nil {
		return err
	}
	return writeJSON(w, chain)
}

// Chain is monitor.Monitor's.
func (c *Client) Chain(ctx context.Context, peers ...string) (chain monitor.Chain, err error) {
	err = c.exchange(ctx, http.MethodGet, pathOf("chain")+alsoAsk(peers), nil, &chain)
	return chain, err
}

func alsoAsk(peers []string) string { return "?" + url.Values{"peer": peers}.Encode() }

func (g *Gateway) metrics(w http.ResponseWriter, r *http.Request) error {
	g.cfg.Monitor.Metrics().ServeHTTP(w, r)
	return nil
}
