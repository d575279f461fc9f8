package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

// rig is a gateway behind an HTTP server, and a peer for it to call.
type rig struct {
	*testing.T
	near, far *node.Node
	server    *http.Server
	listener  *pipes
	client    *Client
}

// withRig runs test in virtual time, where no wait of a node's runs out because
// the machine is slow.
func withRig(t *testing.T, test func(*testing.T, *rig)) {
	t.Helper()
	withLimitedRig(t, node.Limits{}, node.Limits{}, test)
}

func withLimitedRig(t *testing.T, near, far node.Limits, test func(*testing.T, *rig)) {
	t.Helper()
	nodetest.Run(t, []string{"near", "far"}, func(t *testing.T, net *nodetest.Network) {
		r := &rig{T: t, listener: newPipes()}
		r.far = net.Start("far", node.Config{Allow: []string{"near"}, Limits: far}, nil).Node()
		r.near = net.Start("near", node.Config{Allow: []string{"far"}, Limits: near}, nil).Node()
		r.far.Handle("echo", func(_ context.Context, req *node.Request) ([]byte, error) { return req.Body, nil })

		g := New(Config{Node: r.near, MaxBody: cmp.Or(near.Body, 1<<20), Logger: slog.New(slog.DiscardHandler)})
		r.server = g.Server(g)
		go func() { _ = r.server.Serve(r.listener) }()
		r.client = newClient(r.listener.dial, func() { r.server.Close() })
		t.Cleanup(func() {
			r.client.Close()
			time.Sleep(time.Second) // net/http lingers on a connection whose request it has not read
		})
		test(t, r)
	})
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// answer is a response as any HTTP client sees it.
type answer struct {
	status int
	header http.Header
	body   string
	// cut is the error from reading the body.
	cut error
}

// send makes a request such as "POST /v1/call/far/echo". header is names and values.
func (r *rig) send(ctx context.Context, line, body string, header ...string) (answer, error) {
	method, path, _ := strings.Cut(line, " ")
	req, err := http.NewRequestWithContext(ctx, method, "http://wilco"+path, strings.NewReader(body))
	if err != nil {
		return answer{}, err
	}
	for i := 0; i < len(header); i += 2 {
		req.Header.Add(header[i], header[i+1])
	}
	res, err := r.client.transport.RoundTrip(req)
	if err != nil {
		return answer{}, err
	}
	defer res.Body.Close()
	text, cut := io.ReadAll(res.Body)
	return answer{res.StatusCode, res.Header, string(text), cut}, nil
}

func (r *rig) ask(line, body string, header ...string) answer {
	r.Helper()
	a, err := r.send(r.Context(), line, body, header...)
	r.must(err)
	return a
}

func (r *rig) wantProblem(a answer, status int, code node.Code, ran node.Ran) Problem {
	r.Helper()
	var p Problem
	err := json.Unmarshal([]byte(a.body), &p)
	if err != nil || a.header.Get("Content-Type") != problemType || a.status != status || p.Status != status || p.Code != code || p.Ran != ran {
		r.Errorf("got %d %s, want %d with %s, ran %s", a.status, a.body, status, code, ran)
	}
	return p
}

func (r *rig) wantError(err error, code node.Code, ran node.Ran) *node.Error {
	r.Helper()
	e, ok := errors.AsType[*node.Error](err)
	if !ok || e.Code != code || e.Ran != ran {
		r.Fatalf("got %v (%#v), want %s, ran %s", err, err, code, ran)
	}
	return e
}

// job is an operation that runs until it is released or stopped.
type job struct {
	started chan *node.Request
	release chan struct{}
	ended   chan error // nil if it was released
}

func (r *rig) handleJob(n *node.Node, op string) *job {
	j := &job{make(chan *node.Request, 8), make(chan struct{}), make(chan error, 8)}
	n.Handle(op, func(ctx context.Context, req *node.Request) ([]byte, error) {
		j.started <- req
		select {
		case <-j.release:
		case <-ctx.Done():
		}
		j.ended <- context.Cause(ctx)
		return []byte("done"), ctx.Err()
	})
	return j
}
