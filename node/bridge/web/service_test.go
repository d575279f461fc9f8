package web

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/internal/timespan"
	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/monitor"
)

func TestBodiesPassByteForByte(t *testing.T) {
	noise := make([]byte, 300<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	eachCaller(t, func(t *testing.T, rigOf func(http.HandlerFunc) *rig) {
		r := rigOf(echo)
		for _, body := range []string{
			"", "\x00", "\xff\xfe\xc3(", `{"n": 9007199254740993, "m":18446744073709551617 }`,
			"GET /\n", "HTTP/1.1 200 \r\n\r\n", "\r\n", string(noise[:maxWhole]), string(noise),
		} {
			r.want(r.ask("PUT", "/", body), http.StatusOK, body)
			if reply, err := r.near.Call(t.Context(), "far", "web", []byte(body)); err != nil || string(reply) != body {
				t.Fatalf("a plain call of %.40q gave %.40q, %v", body, reply, err)
			}
		}
	})
}

// record keeps each request that a service gets.
func record() (http.HandlerFunc, <-chan *http.Request) {
	got := make(chan *http.Request, 16)
	return func(_ http.ResponseWriter, r *http.Request) { got <- r.Clone(context.Background()) }, got
}

func TestAPlainCallIsAPostThatSaysWhoIsCalling(t *testing.T) {
	h, got := record()
	r := newRig(t, "/run", h)
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	var info node.Info
	_, err := r.near.Call(ctx, "far", "web", []byte(`{}`), node.Report(&info))
	r.must(err)
	req := <-got
	left, err := timespan.Parse(req.Header.Get("Wilco-Timeout"))
	r.must(err)
	if req.Method != "POST" || req.RequestURI != "/run" || req.Header.Get("Content-Type") != "application/json" ||
		req.Header.Get("Wilco-Caller") != r.near.ID() || req.Header.Get("Wilco-Request-Id") != info.ID.String() ||
		!strings.Contains(req.Header.Get("Traceparent"), info.TraceID) || left > time.Hour+time.Second || left < 55*time.Minute {
		t.Fatalf("the service got %s %s %v", req.Method, req.RequestURI, req.Header)
	}
	for _, name := range []string{"Accept-Encoding", "User-Agent", "Wilco-Again"} {
		if req.Header[name] != nil {
			t.Errorf("the service got %s: %q", name, req.Header[name])
		}
	}
}

func TestTheServicesOwnCallsInheritTheCancel(t *testing.T) {
	var r *rig
	inherited, ended := make(chan struct{}), make(chan struct{})
	r = newRig(t, "", func(_ http.ResponseWriter, req *http.Request) {
		ctx, release, err := r.far.Inherit(req.Header.Get("Wilco-Context"))
		r.must(err)
		defer release()
		close(inherited)
		<-ctx.Done()
		<-req.Context().Done()
		close(ended)
	})
	ctx, cancel := context.WithCancel(t.Context())
	go func() { <-inherited; cancel() }()
	if _, err := r.near.Call(ctx, "far", "web", nil); err == nil {
		t.Fatal("a cancelled call succeeded")
	}
	<-ended
}

func TestACallerForgesNoHeaderAndRemovesNone(t *testing.T) {
	h, got := record()
	r := newRig(t, "", h)
	meta := map[string]string{metaForwarded: "1", "http.connection": "Wilco-Caller, idempotency-key,X-Hop\ntraceparent", "http.x-hop": "forged"}
	for name := range strings.FieldsSeq(`wilco-caller WILCO-CALLER Wilco_Caller wilco.caller wilco-again wilco-context Wilco_Timeout
		idempotency-key Idempotency_Key TraceParent tracestate host content-length transfer_encoding upgrade
		x-forwarded-for X_Forwarded_Host forwarded x-original-url proxy`) {
		meta[metaHeader+name] = "forged"
	}
	_, err := r.near.Call(t.Context(), "far", "web", []byte("GET /\n"), node.Meta(meta))
	r.must(err)
	req := <-got
	if strings.Contains(fmt.Sprint(req.Host, req.Header), "forged") {
		t.Fatalf("the service got %s %v", req.Host, req.Header)
	}
	for _, name := range []string{"Wilco-Caller", "Wilco-Context", "Wilco-Timeout", "Idempotency-Key", "Traceparent"} {
		if len(req.Header[name]) != 1 {
			t.Errorf("%s is %q", name, req.Header[name])
		}
	}
	for name, value := range map[string]string{"x": "a\r\nWilco-Caller: b", "wilco-caller ": "b", "a: b\r\nc": "d", "": "e", "y": "€"} {
		_, err := r.near.Call(t.Context(), "far", "web", nil, node.Meta(map[string]string{metaHeader + name: value}))
		r.wantError(err, node.ErrBadRequest, node.RanYes)
	}
	r.wantServed(1)
}

func TestNoTargetLeavesTheURL(t *testing.T) {
	h, got := record()
	r := newRig(t, "/app", h)
	call := func(line string) error {
		_, err := r.near.Call(t.Context(), "far", "web", []byte(line+"\n"), node.Meta(map[string]string{metaForwarded: "1"}))
		return err
	}
	own := r.service.Listener.Addr().String()
	for _, target := range []string{
		"/..", "/../x", "/a/../../x", "/./x", "/%2e%2E/x", "/..%2fx", "/a%2F..%2F..", `/..\x`, "/..%5cx", "/..;a/x", "/..%00/x", "/..%20/x",
		"/%252e%252e/x", "/%25%32%65%25%32%65/x", "/%zz/%2e%2e", "/..?a", "", "x", "-admin", "*", "?a", "@" + own + "/x", "http://" + own + "/x",
		"/ HTTP/1.1", "/a\rb", "/a#b", "/%zz",
	} {
		r.wantError(call("GET "+target), node.ErrBadRequest, node.RanYes)
	}
	for _, line := range []string{"CONNECT /", " /", "G\tT /", "GET"} {
		r.wantError(call(line), node.ErrBadRequest, node.RanYes)
	}
	r.wantProblem(r.ask("GET", "/a/../../x", ""), http.StatusBadRequest, node.ErrBadRequest, node.RanNo)
	r.wantServed(0)
	for target, want := range map[string]string{
		"/": "/app", "/?a=../b;c&d=%zz": "/app?a=../b;c&d=%zz", "/a%2Fb/": "/app/a%2Fb/", "//" + own: "/app//" + own, "/..a/.b": "/app/..a/.b",
	} {
		r.must(call("GET " + target))
		if req := <-got; req.RequestURI != want || req.Host != own {
			t.Errorf("%s reached %s %s, not %s", target, req.Host, req.RequestURI, want)
		}
	}
}

func TestARequestWhoseConnectionBreaksIsUnknownAndNotSentAgain(t *testing.T) {
	var dying atomic.Bool
	r := newRig(t, "", func(_ http.ResponseWriter, req *http.Request) {
		if _, _ = io.ReadAll(req.Body); dying.Load() {
			panic(http.ErrAbortHandler)
		}
	})
	// Each is one that http.Transport would resend, on a connection that was used before.
	for i, method := range []string{"GET", "POST", "DELETE"} {
		dying.Store(false)
		r.want(r.ask("GET", "/", ""), http.StatusOK, "")
		dying.Store(true)
		for range 2 {
			r.wantProblem(r.ask(method, "/", "", "Idempotency-Key: "+method), http.StatusBadGateway, node.ErrInterrupted, node.RanUnknown)
		}
		r.wantServed(int32(2 * (i + 1)))
	}
}

func TestAnIdleConnectionThatTheServiceClosedCostsNoCall(t *testing.T) {
	r := newRig(t, "", echo)
	for range 100 {
		_, err := r.near.Call(t.Context(), "far", "web", []byte("x"))
		r.must(err)
		r.service.CloseClientConnections()
	}
	r.wantServed(100)
}

func TestConnectionsAreReused(t *testing.T) {
	r := newRig(t, "", func(w http.ResponseWriter, req *http.Request) { fmt.Fprint(w, req.RemoteAddr) })
	used := map[string]bool{}
	for range 20 {
		used[r.ask("GET", "/", "").body] = true
	}
	if len(used) > 10 {
		t.Fatalf("20 requests in turn took %d connections", len(used))
	}
}

func TestAServiceThatSaysItDidNothingIsAskedAgainAfterItsRetryAfter(t *testing.T) {
	var first atomic.Pointer[time.Time]
	r := newRig(t, "", func(w http.ResponseWriter, _ *http.Request) {
		if first.CompareAndSwap(nil, new(time.Now())) {
			w.Header().Set("Retry-After", "1")
			w.Header().Set("Wilco-Ran", "No")
			w.WriteHeader(http.StatusTooManyRequests)
		} else if waited := time.Since(*first.Load()); waited < time.Second {
			t.Errorf("the request came again after %v", waited)
		}
	})
	_, err := r.near.Call(t.Context(), "far", "web", nil)
	r.must(err)
	r.wantServed(2)
}

func TestAPlainCallFailsOnAnyStatusBut2xx(t *testing.T) {
	r := newRig(t, "", func(w http.ResponseWriter, req *http.Request) {
		var status int
		_, _ = fmt.Fscan(req.Body, &status)
		w.Header().Set("Location", "/elsewhere")
		http.Error(w, "the reason", status)
	})
	for status, code := range map[string]node.Code{"307": node.ErrFailed, "422": node.ErrBadRequest, "429": node.ErrFailed, "503": node.ErrFailed} {
		_, err := r.near.Call(t.Context(), "far", "web", []byte(status))
		if r.wantError(err, code, node.RanYes); !strings.Contains(err.Error(), status+", with the body: the reason") {
			t.Errorf("the error is %v", err)
		}
	}
	r.wantServed(4)
}

func TestAnHTTPSServiceIsVerified(t *testing.T) {
	r := newRig(t, "", echo)
	secure := httptest.NewUnstartedServer(http.HandlerFunc(echo))
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer secure.Close()
	roots := x509.NewCertPool()
	roots.AddCert(secure.Certificate())
	r.offer("trusted", ServiceConfig{URL: secure.URL, TLS: &tls.Config{RootCAs: roots}})
	r.offer("untrusted", ServiceConfig{URL: secure.URL})
	r.forward(&Forwarder{Caller: r.api, Op: "trusted"})
	r.want(r.ask("POST", "/", "a"), http.StatusOK, "a")
	r.want(r.ask("POST", "/", "b"), http.StatusOK, "b")
	r.forward(&Forwarder{Caller: r.api, Op: "untrusted"})
	r.wantProblem(r.ask("POST", "/", "c"), http.StatusServiceUnavailable, node.ErrBusy, node.RanNo)
}

func TestABadURLIsRefusedAndNotQuoted(t *testing.T) {
	for _, url := range []string{"", "localhost:80", "ftp://h", "http://", "http://h:0", "http://h:70000", "http://u:secret@h", "http://h/?secret", "http://h/%secret"} {
		if err := CheckURL(url); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: %v", url, err)
		}
	}
	if err := CheckURL(" HTTP://[::1]:80/a/ "); err != nil {
		t.Error(err)
	}
}

func TestAnErrorsBodyIsForItsCallerAndNoLog(t *testing.T) {
	r := newRig(t, "", func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "secret", http.StatusInternalServerError) })
	var logged bytes.Buffer
	m, err := monitor.New(r.near, monitor.Config{Logger: slog.New(slog.NewTextHandler(&logged, nil))})
	r.must(err)
	_, err = r.near.Call(t.Context(), "far", "web", nil)
	r.must(m.Close())
	if text := logged.String(); !strings.Contains(fmt.Sprint(err), "secret") || !strings.Contains(text, "HTTP 500") || strings.Contains(text, "secret") {
		t.Errorf("the caller got %v, and the log %s", err, text)
	}
}
