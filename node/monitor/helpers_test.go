package monitor_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/monitor"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

// world is a test network whose nodes have monitors.
type world struct {
	*nodetest.Network
	t        *testing.T
	monitors map[string]*monitor.Monitor
}

func run(t *testing.T, names string, test func(*testing.T, *world)) {
	nodetest.Run(t, strings.Fields(names), func(t *testing.T, net *nodetest.Network) {
		test(t, &world{net, t, map[string]*monitor.Monitor{}})
	})
}

// start runs a node that serves "work" to allow, and lets inspectors inspect it.
func (w *world) start(name, allow, inspectors string, watch monitor.Config) *node.Node {
	cfg := node.Config{Allow: strings.Fields(allow), Grants: map[string][]string{}}
	for peer := range strings.FieldsSeq(inspectors) {
		cfg.Grants[peer] = []string{node.OpInspect}
	}
	return w.startWith(name, cfg, watch)
}

func (w *world) startWith(name string, cfg node.Config, watch monitor.Config) *node.Node {
	return w.Start(name, cfg, func(n *node.Node) {
		n.Handle("work", work(n), node.DefaultTimeout(time.Minute))
		w.monitors[name] = watched(w.t, n, watch)
	}).Node()
}

func watched(t testing.TB, n *node.Node, cfg monitor.Config) *monitor.Monitor {
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	m, err := monitor.New(n, cfg)
	must(t, err)
	t.Cleanup(func() { must(t, m.Close()) })
	return m
}

// work follows the words of its body. A duration is slept, "fail" fails with the
// rest as its text, and any other word is a peer to call with the rest.
func work(n *node.Node) node.Handler {
	return func(ctx context.Context, req *node.Request) ([]byte, error) {
		for rest := string(req.Body); rest != ""; {
			var word string
			word, rest, _ = strings.Cut(rest, " ")
			switch d, err := time.ParseDuration(word); {
			case word == "fail":
				return nil, errors.New(rest)
			case err != nil:
				return n.Call(ctx, word, "work", []byte(rest))
			default:
				if err := sleep(ctx, d); err != nil {
					return nil, err
				}
			}
		}
		return []byte("done"), nil
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// call has from call the first word of plan with the rest, and returns the request's ID.
func (w *world) call(from, plan string, opts ...node.CallOption) node.ID {
	var info node.Info
	peer, body, _ := strings.Cut(plan, " ")
	_, _ = w.Host(from).Node().Call(w.t.Context(), peer, "work", []byte(body), append(opts, node.Report(&info))...)
	time.Sleep(100 * time.Millisecond) // for runs that outlast their call
	return info.ID
}

func (w *world) trace(at string, id node.ID, peers ...string) monitor.Trace {
	w.t.Helper()
	trace, err := w.monitors[at].Trace(w.t.Context(), id, peers...)
	must(w.t, err)
	return trace
}

// outline is a trace's hops and gaps, without their times.
func outline(t monitor.Trace) string {
	var parts []string
	for _, h := range t.Hops {
		part := fmt.Sprintf("%d:%s>%s %s %s", h.Depth, t.Names.Of(h.From), t.Names.Of(h.To), h.Code, h.Fallback)
		if h.Began {
			part += " began"
		}
		if h.Replayed {
			part += " replayed"
		}
		parts = append(parts, strings.Join(strings.Fields(part), " "))
	}
	for _, g := range t.Gaps {
		parts = append(parts, fmt.Sprintf("gap %s %s", t.Names.Of(g.Peer), g.Code))
	}
	return strings.Join(parts, ", ")
}

func scrape(t *testing.T, m *monitor.Monitor) string {
	t.Helper()
	w := httptest.NewRecorder()
	m.Metrics().ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	equal(t, w.Code, http.StatusOK)
	return w.Body.String()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q is in:\n%s", part, text)
		}
	}
}
