package web

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
	"github.com/wilco-p2p/wilco/node/internal/loopback"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a forwarded port, two nodes and an HTTP service, all on loopback.
type rig struct {
	*testing.T
	near, far     *node.Node
	api           *gateway.Gateway
	service, port *httptest.Server
	caller        Caller // the port's
	// served counts the requests that reached the service.
	served atomic.Int32
}

// newRig offers h, under path, as the operation "web".
func newRig(t *testing.T, path string, h http.HandlerFunc) *rig {
	t.Helper()
	r := &rig{T: t}
	r.service = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.served.Add(1)
		h(w, req)
	}))
	t.Cleanup(r.service.Close)
	r.far = loopback.Start(t, node.Config{})
	r.near = loopback.Caller(t, r.far, node.Config{})
	r.offer("web", ServiceConfig{URL: r.service.URL + path})
	r.api = gateway.New(gateway.Config{Node: r.near})
	r.forward(&Forwarder{Caller: r.api, Op: "web"})
	return r
}

// eachCaller runs a test with the node in the forwarder's process, and behind its API.
func eachCaller(t *testing.T, test func(t *testing.T, rigOf func(http.HandlerFunc) *rig)) {
	for _, name := range []string{"direct", "by the API"} {
		t.Run(name, func(t *testing.T) {
			test(t, func(h http.HandlerFunc) *rig {
				r := newRig(t, "", h)
				if name != "direct" {
					client := r.api.Client()
					t.Cleanup(client.Close)
					r.forward(&Forwarder{Caller: client, Op: "web"})
				}
				return r
			})
		})
	}
}

func (r *rig) offer(op string, cfg ServiceConfig, opts ...node.OpOption) {
	cfg.Logger = slog.New(slog.DiscardHandler)
	s, err := NewService(cfg)
	r.must(err)
	r.Cleanup(func() { s.Close() })
	r.far.Handle(op, s.Handle, opts...)
}

func (r *rig) forward(f *Forwarder) {
	f.Peer, r.caller = "far", f.Caller
	r.port = httptest.NewServer(f)
	r.Cleanup(r.port.Close)
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) wantServed(n int32) {
	r.Helper()
	if got := r.served.Load(); got != n {
		r.Fatalf("the service got %d requests, not %d", got, n)
	}
}

// open sends a request to the port on a connection of its own, adding nothing but Host.
func (r *rig) open(method, target, body string, header ...string) (*http.Response, net.Conn) {
	r.Helper()
	conn, err := net.Dial("tcp", r.port.Listener.Addr().String())
	r.must(err)
	r.Cleanup(func() { conn.Close() })
	req := &http.Request{Method: method, Header: http.Header{"User-Agent": {""}}, ContentLength: int64(len(body))}
	req.URL = &url.URL{Opaque: target, Host: conn.RemoteAddr().String()}
	if body != "" {
		req.Body = io.NopCloser(strings.NewReader(body))
	}
	for _, line := range header {
		name, value, _ := strings.Cut(line, ": ")
		req.Header[name] = append(req.Header[name], value)
		if name == "Host" {
			req.Host = value
		}
	}
	r.must(req.Write(conn))
	res, err := http.ReadResponse(bufio.NewReader(conn), req)
	r.must(err)
	return res, conn
}

// answer is a whole response.
type answer struct {
	status int
	header http.Header
	body   string
}

func (r *rig) ask(method, target, body string, header ...string) answer {
	r.Helper()
	res, conn := r.open(method, target, body, header...)
	defer conn.Close()
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	r.must(err)
	return answer{res.StatusCode, res.Header, string(text)}
}

func (r *rig) want(a answer, status int, body string) {
	r.Helper()
	if a.status != status || a.body != body {
		r.Fatalf("got %d %.300q, want %d %.300q", a.status, a.body, status, body)
	}
}

func (r *rig) wantProblem(a answer, status int, code node.Code, ran node.Ran) {
	r.Helper()
	var p gateway.Problem
	if err := json.Unmarshal([]byte(a.body), &p); err != nil || a.status != status || p.Code != code || p.Ran != ran {
		r.Fatalf("got %d %s, want %d, %s and ran %s", a.status, a.body, status, code, ran)
	}
}

func (r *rig) wantError(err error, code node.Code, ran node.Ran) {
	r.Helper()
	if e, ok := errors.AsType[*node.Error](err); !ok || e.Code != code || e.Ran != ran {
		r.Fatalf("got %v, want %s and ran %s", err, code, ran)
	}
}

func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = w.Write(body)
}

func say(w http.ResponseWriter, text string) {
	_, _ = io.WriteString(w, text)
	w.(http.Flusher).Flush()
}
