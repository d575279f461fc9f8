package web

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/internal/loopback"
)

// do sends a request through a Transport. header is names and values in turn.
func (r *rig) do(ctx context.Context, method, path string, body io.Reader, header ...string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://far"+path, body)
	if err != nil {
		return nil, err
	}
	for ; len(header) > 0; header = header[2:] {
		req.Header[header[0]] = []string{header[1]}
	}
	client := http.Client{Transport: &Transport{Node: r.near, Peer: "far", Op: "web", MaxBody: 1 << 20}}
	return client.Do(req)
}

// fetch is do for a whole response.
func (r *rig) fetch(ctx context.Context, method, path string, body io.Reader, header ...string) (answer, error) {
	res, err := r.do(ctx, method, path, body, header...)
	if err != nil {
		return answer{}, err
	}
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	return answer{res.StatusCode, res.Header, string(text)}, err
}

// stream returns a body whose first piece, "one", has been read.
func (r *rig) stream(ctx context.Context, header ...string) io.ReadCloser {
	r.Helper()
	res, err := r.do(ctx, http.MethodGet, "/", nil, header...)
	r.must(err)
	r.Cleanup(func() { res.Body.Close() })
	_, err = io.ReadFull(res.Body, make([]byte, len("one")))
	r.must(err)
	return res.Body
}

func TestTransportCarriesARequestAndLeavesItUnchanged(t *testing.T) {
	r := newRig(t, "/api", func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		w.Header().Set("Seen", req.Method+" "+req.RequestURI+" "+req.Header.Get("Colour"))
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		w.WriteHeader(http.StatusTeapot)
		_, _ = w.Write(body)
	})
	long := strings.Repeat("x", 300<<10)
	res, err := r.do(t.Context(), http.MethodPut, "/a%2Fb?c=d", strings.NewReader(long), "colour", "red")
	r.must(err)
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	r.must(err)
	if seen := res.Header.Get("Seen"); seen != "PUT /api/a%2Fb?c=d red" || res.Status != "418 I'm a teapot" || string(body) != long || res.ContentLength != int64(len(long)) {
		t.Errorf("got %q, %q, and %d bytes of %d", seen, res.Status, len(body), res.ContentLength)
	}
	if sent := res.Request; len(sent.Header) != 1 || sent.Header.Get("Colour") != "" || sent.RequestURI != "" {
		t.Errorf("the request became %q with %v", sent.RequestURI, sent.Header)
	}
}

func TestTransportRunsAKeyedRequestOnce(t *testing.T) {
	r := newRig(t, "", echo)
	for _, name := range []string{"Idempotency-Key", "idempotency-key"} {
		got, err := r.fetch(t.Context(), http.MethodPost, "/", strings.NewReader("order"), name, "k")
		r.must(err)
		r.want(got, http.StatusOK, "order")
	}
	r.want(r.ask("POST", "/", "order", "Idempotency-Key: k"), http.StatusOK, "order") // at a forwarded port
	_, err := r.fetch(t.Context(), http.MethodPost, "/", strings.NewReader("another"), "Idempotency-Key", "k")
	if !errors.Is(err, node.ErrConflict) {
		t.Errorf("another body gave %v", err)
	}
	r.wantServed(1)
}

func TestTransportPassesOnTheTraceAndTheDeadline(t *testing.T) {
	r := newRig(t, "", func(w http.ResponseWriter, req *http.Request) {
		w.Header()["Seen"] = []string{req.Header.Get("Traceparent"), req.Header.Get("Wilco-Timeout")}
	})
	span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{7}, SpanID: trace.SpanID{8}})
	ctx, cancel := context.WithTimeout(trace.ContextWithSpanContext(t.Context(), span), time.Minute)
	defer cancel()
	got, err := r.fetch(ctx, http.MethodGet, "/", nil)
	r.must(err)
	seen := got.header["Seen"]
	if left, _ := strconv.ParseFloat(seen[1], 64); !strings.Contains(seen[0], span.TraceID().String()) || left <= 0 || left > 60 {
		t.Errorf("the service saw %q", seen)
	}
}

func TestTransportCancelsWithItsContext(t *testing.T) {
	for name, header := range map[string][]string{"plain": nil, "keyed": {"Idempotency-Key", "k"}} {
		t.Run(name, func(t *testing.T) {
			stopped := make(chan struct{})
			r := newRig(t, "", func(w http.ResponseWriter, req *http.Request) {
				say(w, "one")
				<-req.Context().Done()
				close(stopped)
			})
			ctx, cancel := context.WithCancel(t.Context())
			body := r.stream(ctx, header...)
			cancel()
			<-stopped
			_, err := io.ReadAll(body)
			r.wantError(err, node.ErrCancelled, node.RanYes)
		})
	}
}

func TestTransportReportsADeadlineThatPassesWhileNobodyReads(t *testing.T) {
	r := newRig(t, "", func(w http.ResponseWriter, req *http.Request) {
		say(w, "one"+strings.Repeat("x", 100<<10))
		<-req.Context().Done()
	})
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	body := r.stream(ctx)
	<-ctx.Done()
	_, err := io.ReadAll(body)
	if _, ok := errors.AsType[*node.Error](err); !ok || !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestClosingABodyEarlyStopsOnlyARequestWithNoKey(t *testing.T) {
	stopped, proceed := make(chan struct{}, 2), make(chan struct{})
	r := newRig(t, "", func(w http.ResponseWriter, req *http.Request) {
		say(w, "one")
		select {
		case <-req.Context().Done():
			stopped <- struct{}{}
		case <-proceed:
			say(w, " two")
		}
	})
	r.must(r.stream(t.Context(), "Idempotency-Key", "k").Close())
	r.must(r.stream(t.Context()).Close())
	<-stopped
	close(proceed)
	got, err := r.fetch(t.Context(), http.MethodGet, "/", nil, "Idempotency-Key", "k")
	r.must(err)
	r.want(got, http.StatusOK, "one two")
	r.wantServed(2)
}

func TestTransportNeverPassesACutBodyForAWholeOne(t *testing.T) {
	for name, length := range map[string][]string{"chunked": nil, "with a length": {"1000000"}} {
		t.Run(name, func(t *testing.T) {
			cut := make(chan struct{})
			r := newRig(t, "", func(w http.ResponseWriter, _ *http.Request) {
				w.Header()["Content-Length"] = length
				say(w, "one")
				<-cut
				panic(http.ErrAbortHandler)
			})
			body := r.stream(t.Context())
			close(cut)
			for range 2 {
				_, err := io.ReadAll(body)
				r.wantError(err, node.ErrInterrupted, node.RanUnknown)
			}
		})
	}
}

func TestTransportMakesAChildCallUnderAHandlersContext(t *testing.T) {
	begun, stopped := make(chan struct{}), make(chan struct{})
	r := newRig(t, "", func(_ http.ResponseWriter, req *http.Request) {
		close(begun)
		<-req.Context().Done()
		close(stopped)
	})
	r.near.Handle("parent", func(ctx context.Context, _ *node.Request) ([]byte, error) {
		_, err := r.fetch(ctx, http.MethodGet, "/", nil, "Wilco-Step", "look") // Only a child can be a step.
		return nil, err
	})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() {
		select {
		case <-begun:
			cancel()
		case <-ctx.Done():
		}
	}()
	_, err := loopback.Caller(t, r.near, node.Config{}).Call(ctx, "far", "parent", nil)
	if !errors.Is(err, node.ErrCancelled) {
		t.Fatalf("the parent ended with %v", err)
	}
	<-stopped
}

func TestTransportFollowsRedirectsOnlyWithinTheService(t *testing.T) {
	r := newRig(t, "", func(w http.ResponseWriter, req *http.Request) {
		if to := req.FormValue("to"); to != "" {
			http.Redirect(w, req, to, http.StatusFound)
			return
		}
		fmt.Fprint(w, req.URL.Path)
	})
	got, err := r.fetch(t.Context(), http.MethodGet, "/?to="+r.service.URL+"/here", nil)
	r.must(err)
	r.want(got, http.StatusOK, "/here")
	_, err = r.fetch(t.Context(), http.MethodGet, "/?to=http://elsewhere.invalid/there", nil)
	r.wantError(err, node.ErrBadRequest, node.RanNo)
	r.wantServed(3)
}

func TestTransportSendsNothingOfARequestThatItRefuses(t *testing.T) {
	r := newRig(t, "", echo)
	refuses := func(ctx context.Context, code node.Code, path string, body io.Reader, header ...string) {
		t.Helper()
		_, err := r.fetch(ctx, http.MethodPost, path, body, header...)
		r.wantError(err, code, node.RanNo)
	}
	refuses(t.Context(), node.ErrBadRequest, "/a/../b", nil)
	refuses(t.Context(), node.ErrBadRequest, "/", nil, "Colour", "red\nblue")
	refuses(t.Context(), node.ErrTooLarge, "/", strings.NewReader(strings.Repeat("x", 1<<20+1)))

	ctx, cancel := context.WithCancel(t.Context())
	endless, w := io.Pipe()
	go func() {
		_, _ = io.WriteString(w, "a start")
		cancel()
	}()
	refuses(ctx, node.ErrCancelled, "/", endless)
	r.wantServed(0)
}
