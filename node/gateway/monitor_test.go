package gateway_test

import (
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
	"github.com/wilco-p2p/wilco/node/monitor"
)

func TestTheMonitorsRoutesNeedAMonitor(t *testing.T) {
	n, err := node.New(node.Config{})
	if err != nil {
		t.Fatal(err)
	}
	defer n.Close()
	m, err := monitor.New(n, monitor.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer m.Close()
	api := gateway.New(gateway.Config{Node: n, Monitor: m})
	with, without := api.Client(), gateway.New(gateway.Config{Node: n}).Client()
	defer with.Close()
	defer without.Close()

	if chain, err := with.Chain(t.Context()); err != nil || len(chain.Nodes) != 1 || chain.Nodes[0].ID != n.ID() {
		t.Errorf("the chain is %+v, %v", chain, err)
	}
	if _, err := with.Chain(t.Context(), "no&such peer"); !errors.Is(err, node.ErrBadRequest) || !strings.Contains(err.Error(), "no&such peer") {
		t.Errorf("with a bad peer: %v", err)
	}
	if _, err := without.Status(t.Context()); !errors.Is(err, node.ErrNotFound) {
		t.Errorf("with no monitor: %v", err)
	}
	w := httptest.NewRecorder()
	if api.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil)); !strings.Contains(w.Body.String(), "wilco_links 0") {
		t.Errorf("the metrics are:\n%s", w.Body)
	}
}
