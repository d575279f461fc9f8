package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/wilco-p2p/wilco/node"
)

// rig is a gateway on a real socket, and a peer for it to call.
type rig struct {
	*testing.T
	near, far *node.Node
	dir       string
	server    *http.Server
	client    *Client
}

func newRig(t *testing.T) *rig {
	t.Helper()
	r := &rig{T: t, dir: t.TempDir()}
	r.far = r.startNode(node.Config{})
	r.near = r.startNode(node.Config{Peers: map[string]string{"far": r.far.Addrs()[0]}})
	r.must(r.far.Allow(r.near.ID()))
	r.must(r.near.Allow(r.far.ID()))
	r.far.Handle("echo", func(_ context.Context, req *node.Request) ([]byte, error) { return req.Body, nil })

	g := New(Config{Node: r.near, MaxBody: 1 << 20, Logger: slog.New(slog.DiscardHandler)})
	l, err := Listen(r.dir)
	r.must(err)
	r.server = g.Server(g)
	go func() { _ = r.server.Serve(l) }()
	t.Cleanup(func() { r.server.Close() })
	r.client, err = Dial(t.Context(), r.dir)
	r.must(err)
	t.Cleanup(r.client.Close)
	return r
}

func (r *rig) startNode(cfg node.Config) *node.Node {
	cfg.Listen, cfg.Logger = []string{"127.0.0.1:0"}, slog.New(slog.DiscardHandler)
	n, err := node.New(cfg)
	r.must(err)
	r.Cleanup(func() { n.Close() })
	r.must(n.Start(r.Context()))
	return n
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
