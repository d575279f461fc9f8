package web

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
	"github.com/wilco-p2p/wilco/node/internal/loopback"
)

func TestMethodsHeadersAndStatusesPassIntact(t *testing.T) {
	r := newRig(t, "", func(w http.ResponseWriter, req *http.Request) {
		h := w.Header()
		h["Content-Type"] = nil
		h["Set-Cookie"], h["X-Many"] = []string{"a=1", "b=2"}, req.Header["X-Many"]
		h.Set("X-Line", req.Method+" "+req.RequestURI+req.Header.Get("X-Hop")+req.Header.Get("Keep-Alive"))
		h.Set("Connection", "X-Hop")
		h.Set("X-Hop", "1")
		h.Set("Wilco-Replayed", "forged")
		h.Set("Content-Encoding", "gzip")
		status, _ := strconv.Atoi(req.URL.Query().Get("status"))
		w.WriteHeader(status)
		fmt.Fprint(w, "<html>")
	})
	many := []string{"one", "", "caf\xe9, \xff"}
	for method, status := range map[string]int{"GET": 200, "HEAD": 200, "PATCH": 204, "OPTIONS": 304, "PROPFIND": 207, "POST": 503, "DELETE": 418} {
		target, body := fmt.Sprintf("/a%%2Fb/c:d?status=%d&x=1&x=%%20", status), "<html>"
		if method == "HEAD" || status == 204 || status == 304 {
			body = ""
		}
		a := r.ask(method, target, "", "X-Many: "+many[0], "X-Many: "+many[1], "X-Many: "+many[2], "Connection: X-Hop", "X-Hop: 1", "Keep-Alive: 5")
		r.want(a, status, body)
		if h := a.header; h.Get("X-Line") != method+" "+target || !slices.Equal(h["X-Many"], many) || len(h["Set-Cookie"]) != 2 ||
			h["X-Hop"] != nil || h["Content-Type"] != nil || h.Get("Wilco-Replayed") != "false" || method == "HEAD" && h.Get("Content-Length") != "6" {
			t.Errorf("%s got %q", method, h)
		}
	}
}

func TestRedirectsAreNotFollowedAndLeadThroughThePort(t *testing.T) {
	r := newRig(t, "/app/", func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Location", req.Header.Get("To"))
		w.WriteHeader(http.StatusTemporaryRedirect)
	})
	cases := map[string]string{
		r.service.URL + "/app/a/?b=1#c": "/a/?b=1#c", "/app/": "/", "/app": "/.wilco", "next": "/dir/next",
		"/apple": "/apple", "/app//x": "/.wilco//x", "/app/a%2Fb|c": "/a%2Fb|c", "../../out": "../../out", "https://elsewhere.invalid/app/a": "https://elsewhere.invalid/app/a",
	}
	for to, want := range cases {
		if a := r.ask("GET", "/dir/page", "", "To: "+to); a.status != http.StatusTemporaryRedirect || a.header.Get("Location") != want || a.header[headerBase] != nil {
			t.Errorf("%s became %d %v, not %s", to, a.status, a.header, want)
		}
	}
	r.wantServed(int32(len(cases)))
}

func TestAKeyCoversMethodTargetAndBodyButNoOrdinaryHeader(t *testing.T) {
	eachCaller(t, func(t *testing.T, rigOf func(http.HandlerFunc) *rig) {
		r, key := rigOf(echo), "Idempotency-Key: order-17"
		r.want(r.ask("POST", "/pay?to=a", "5", key, "X-Retry: 0"), http.StatusOK, "5")
		again := r.ask("POST", "/pay?to=a", "5", key, "X-Retry: 1")
		if r.want(again, http.StatusOK, "5"); again.header.Get("Wilco-Replayed") != "true" {
			t.Errorf("a replay has %v", again.header)
		}
		for _, other := range [][3]string{{"PUT", "/pay?to=a", "5"}, {"POST", "/refund?to=a", "5"}, {"POST", "/pay?to=b", "5"}, {"POST", "/pay?to=a", "6"}} {
			r.wantProblem(r.ask(other[0], other[1], other[2], key), http.StatusConflict, node.ErrConflict, node.RanNo)
		}
		r.wantServed(1)
	})
}

// events is a service that sends its head at once, and then each event that it is given.
func events(next <-chan string, hungUp chan<- struct{}) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for event := ""; event != "end"; {
			if say(w, event); event == "die" {
				panic(http.ErrAbortHandler)
			}
			select {
			case event = <-next:
			case <-req.Context().Done():
				close(hungUp)
				return
			}
		}
	}
}

func (r *rig) wantNext(body io.Reader, want string) {
	r.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(body, got); err != nil || string(got) != want {
		r.Fatalf("read %q and %v, want %q", got, err, want)
	}
}

func TestEachEventArrivesBeforeTheNextIsWrittenAndACutIsNoEnd(t *testing.T) {
	eachCaller(t, func(t *testing.T, rigOf func(http.HandlerFunc) *rig) {
		next := make(chan string)
		r := rigOf(events(next, nil))
		for _, last := range []string{"end", "die"} {
			res, _ := r.open("GET", "/", "")
			for _, event := range []string{"data: 1\n\n", ":\n", "data: 2\n\n"} {
				next <- event
				r.wantNext(res.Body, event)
			}
			next <- last
			if _, err := io.ReadAll(res.Body); (err == nil) != (last == "end") {
				t.Errorf("after %q the body ended with %v", last, err)
			}
			res.Body.Close()
		}
	})
}

func TestACutIsNoEndInHTTP10(t *testing.T) {
	next := make(chan string)
	r := newRig(t, "", events(next, nil))
	conn, err := net.Dial("tcp", r.port.Listener.Addr().String())
	r.must(err)
	defer conn.Close()
	fmt.Fprint(conn, "GET / HTTP/1.0\r\n\r\n")
	res, err := http.ReadResponse(bufio.NewReader(conn), nil)
	r.must(err)
	defer res.Body.Close()
	next <- "die"
	if _, err := io.ReadAll(res.Body); err == nil {
		t.Fatal("the body ended as a whole one does")
	}
}

func TestAShortBodyThatBreaksOffIsAProblem(t *testing.T) {
	r := newRig(t, "", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "10")
		say(w, "half")
	})
	r.wantProblem(r.ask("GET", "/", ""), http.StatusBadGateway, node.ErrInterrupted, node.RanUnknown)
}

func TestHangingUpCancelsARequestUnlessItHasAKey(t *testing.T) {
	eachCaller(t, func(_ *testing.T, rigOf func(http.HandlerFunc) *rig) {
		next, hungUp := make(chan string), make(chan struct{})
		r := rigOf(events(next, hungUp))
		_, conn := r.open("GET", "/", "") //nolint:bodyclose // its connection is closed
		conn.Close()
		<-hungUp

		res, conn := r.open("GET", "/", "", "Idempotency-Key: k") //nolint:bodyclose // its connection is closed
		next <- "one "
		r.wantNext(res.Body, "one ")
		conn.Close()
		port := r.port
		r.forward(port.Config.Handler.(*Forwarder))
		port.Close() // waits for the hang-up to be dealt with
		next <- "two"
		next <- "end"
		r.want(r.ask("GET", "/", "", "Idempotency-Key: k"), http.StatusOK, "one two")
		r.wantServed(2)
	})
}

func TestAPortThatIsStoppingSaysThatItCancelled(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	r := newRig(t, "", func(_ http.ResponseWriter, req *http.Request) {
		stop()
		<-req.Context().Done()
	})
	w := httptest.NewRecorder()
	req := httptest.NewRequestWithContext(ctx, "GET", "/", nil)
	req.Host = "localhost"
	r.port.Config.Handler.ServeHTTP(w, req)
	if body := w.Body.String(); !strings.Contains(body, `"code":"cancelled"`) || strings.Contains(body, `"ran":"no"`) {
		t.Fatalf("got %d %s", w.Code, body)
	}
}

func TestAServiceThatIsDownIs503AndDidNotRun(t *testing.T) {
	t.Parallel()
	eachCaller(t, func(t *testing.T, rigOf func(http.HandlerFunc) *rig) {
		t.Parallel()
		r := rigOf(echo)
		// The port of an open connection's own end is ours, and nothing listens there.
		held, err := net.Dial("tcp", r.service.Listener.Addr().String())
		r.must(err)
		defer held.Close()
		r.offer("down", ServiceConfig{URL: "http://" + held.LocalAddr().String()})
		r.forward(&Forwarder{Caller: r.caller, Op: "down"})
		for _, keying := range []string{"X-Keyed: no", key} {
			a := r.ask("POST", "/", "x", keying)
			r.wantProblem(a, http.StatusServiceUnavailable, node.ErrBusy, node.RanNo)
			if a.header.Get("Retry-After") == "" || strings.Contains(a.body, "127.0.0.1") {
				t.Errorf("got %v", a)
			}
		}
		if status, err := r.near.Result(t.Context(), node.Query{Peer: "far", Op: "down", Key: "k"}); !errors.Is(err, node.ErrNotFound) {
			t.Errorf("the key is used up: %+v, %v", status, err)
		}
	})
}

func TestPagesFromOtherSitesAreRefused(t *testing.T) {
	r := newRig(t, "", echo)
	r.forward(&Forwarder{Caller: r.api, Op: "web", Hosts: []string{"sidecar"}})
	for _, header := range [][]string{
		{"Origin: http://other.invalid"}, {"Origin: null"}, {"Sec-Fetch-Site: cross-site"}, {"Sec-Fetch-Site: same-site"},
		{"Host: rebound.invalid"}, {"Host: rebound.invalid:80", "Origin: http://rebound.invalid:80", "Sec-Fetch-Site: same-origin"},
		{"Host: 0.0.0.0:1"}, {"Host: [::]:1"}, {"Host: [::ffff:7f00:1]:1"}, {"Host: [::ffff:0:0]:1"},
	} {
		r.wantProblem(r.ask("GET", "/", "", header...), http.StatusForbidden, node.ErrDenied, node.RanNo)
	}
	r.wantServed(0)
	for _, header := range []string{"Origin: " + r.port.URL, "Sec-Fetch-Site: none", "Host: LocalHost:1", "Host: [::1]:1", "Host: sidecar:1"} {
		r.want(r.ask("GET", "/", "", header), http.StatusOK, "")
	}
}

func TestWhatCannotBeCarriedIsRefusedWithTheReason(t *testing.T) {
	r := newRig(t, "", echo)
	r.forward(&Forwarder{Caller: r.api, Op: "web", MaxBody: 100})
	r.wantProblem(r.ask("POST", "/", strings.Repeat("x", 101)), http.StatusRequestEntityTooLarge, node.ErrTooLarge, node.RanNo)
	r.wantProblem(r.ask("GET", "/", "", "X: "+strings.Repeat("x", 40<<10)), http.StatusRequestEntityTooLarge, node.ErrTooLarge, node.RanNo)
	r.wantServed(0)
	r.far.Handle("other", func(_ context.Context, req *node.Request) ([]byte, error) { return req.Body, nil })
	r.forward(&Forwarder{Caller: r.api, Op: "other"})
	r.wantProblem(r.ask("GET", "/", ""), http.StatusBadGateway, node.ErrInvalidReply, node.RanYes)
	r.forward(&Forwarder{Caller: r.api, Op: "none"})
	r.wantProblem(r.ask("GET", "/", ""), http.StatusNotFound, node.ErrUnknownOp, node.RanNo)
}

func TestAnAlternateWhoseReplyIsNoResponseStillRan(t *testing.T) {
	r := newRig(t, "", echo)
	r.far.Handle("other", func(context.Context, *node.Request) ([]byte, error) { return nil, nil })
	near := loopback.Caller(t, r.far, node.Config{
		Routes: []node.Route{{Op: "none", Options: []node.CallOption{node.Fallbacks(node.Alternate("", "other"))}}},
	})
	r.forward(&Forwarder{Caller: gateway.New(gateway.Config{Node: near}), Op: "none"})
	r.wantProblem(r.ask("GET", "/", ""), http.StatusBadGateway, node.ErrInvalidReply, node.RanYes)
}

func TestARefusalAtThePortSaysNothingOfAKey(t *testing.T) {
	r := newRig(t, "", echo)
	r.want(r.ask("POST", "/", "", "Idempotency-Key: k"), http.StatusOK, "")
	for _, header := range []string{"Wilco-Timeout: soon", "Wilco-Meta: %", "Wilco-Context: old"} {
		r.wantProblem(r.ask("POST", "/", "", "Idempotency-Key: k", header), http.StatusBadRequest, node.ErrBadRequest, node.RanUnknown)
	}
	r.wantProblem(r.ask("POST", "/", "", "Idempotency-Key: k", "Host: other.invalid"), http.StatusForbidden, node.ErrDenied, node.RanUnknown)
}
