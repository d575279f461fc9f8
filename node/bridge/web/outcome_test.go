package web

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/internal/timespan"
	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/internal/loopback"
	"github.com/wilco-p2p/wilco/protocol"
)

func TestOnlyAnIdempotentOperationIsRetriedOn429Or503(t *testing.T) {
	for _, status := range []int{http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		r := newRig(t, "", func(w http.ResponseWriter, req *http.Request) {
			if w.Header().Set("Retry-After", req.Header.Get("X-Wait")); req.Header.Get("Wilco-Again") == "" {
				w.WriteHeader(status)
			}
		})
		for range 2 {
			_, err := r.near.Call(t.Context(), "far", "web", nil, node.Key("k"))
			r.wantError(err, node.ErrFailed, node.RanYes)
		}
		r.wantServed(1)

		r.offer("idempotent", ServiceConfig{URL: r.service.URL}, node.Idempotent())
		_, err := r.near.Call(t.Context(), "far", "idempotent", nil, node.Key("k"))
		r.must(err)
		r.wantServed(3)

		ctx, giveUp := context.WithCancel(t.Context())
		_, err = r.near.Call(ctx, "far", "idempotent", nil, node.Meta(map[string]string{"http.x-wait": "60"}), node.Progress(func(e node.Event) {
			if e.Kind == node.EventRetry {
				giveUp()
			}
		}))
		if e, ok := errors.AsType[*node.Error](err); !ok || e.Ran == node.RanNo {
			t.Errorf("after a %d the caller is told %v", status, err)
		}
		giveUp()
	}
}

func TestADroppedConnectionIsACrashOfTheRun(t *testing.T) {
	for _, when := range []string{"before the head", "in a short body", "in a stream"} {
		t.Run(when, func(t *testing.T) {
			r := newRig(t, "", func(w http.ResponseWriter, req *http.Request) {
				if req.Header.Get("Wilco-Again") != "" {
					fmt.Fprint(w, "whole")
					return
				}
				if when == "in a short body" {
					w.Header().Set("Content-Length", "5")
				}
				if when != "before the head" {
					say(w, "who")
				}
				panic(http.ErrAbortHandler)
			})
			_, err := r.near.Call(t.Context(), "far", "web", nil)
			if !errors.Is(err, node.ErrInterrupted) || !strings.Contains(err.Error(), "the HTTP service behind web died") {
				t.Fatalf("got %v", err)
			}
			r.wantServed(1)

			r.offer("idempotent", ServiceConfig{URL: r.service.URL}, node.Idempotent())
			r.forward(&Forwarder{Caller: r.api, Op: "idempotent"})
			if when == "in a stream" {
				res, _ := r.open("POST", "/", "", key)
				defer res.Body.Close()
				if body, err := io.ReadAll(res.Body); err == nil {
					t.Fatalf("a cut stream ended well, with %q", body)
				}
			}
			r.want(r.ask("POST", "/", "", key), http.StatusOK, "whole")
			r.wantServed(3)
		})
	}
}

func TestFailuresOnOnePathDoNotCloseThePort(t *testing.T) {
	r := newRig(t, "", func(_ http.ResponseWriter, req *http.Request) {
		if req.URL.Path == "/broken" {
			panic(http.ErrAbortHandler)
		}
	})
	for range 20 {
		r.wantProblem(r.ask("GET", "/broken", ""), http.StatusBadGateway, node.ErrInterrupted, node.RanUnknown)
	}
	r.want(r.ask("GET", "/", ""), http.StatusOK, "")
}

func TestTheServicesKeyIsUniqueAcrossCallersAndTheSameOnEachReplica(t *testing.T) {
	r := newRig(t, "", func(w http.ResponseWriter, req *http.Request) { fmt.Fprint(w, req.Header.Get("Idempotency-Key")) })
	keys := map[string]bool{}
	for _, caller := range []*node.Node{r.near, loopback.Caller(t, r.far, node.Config{})} {
		got, err := caller.Call(t.Context(), "far", "web", nil, node.Key("order-17"))
		r.must(err)
		if want := protocol.GlobalID(caller.ID(), protocol.KeyID("web", "order-17")); string(got) != want.String() || keys[string(got)] {
			t.Errorf("the key is %s, want %v, which no other caller has", got, want)
		}
		keys[string(got)] = true
	}
}

func TestMetadataReachesTheService(t *testing.T) {
	h, got := record()
	r := newRig(t, "", h)
	want := url.Values{"tenant": {"a&b\r\nX: €"}, "plan": {""}}.Encode()
	_, err := r.near.Call(t.Context(), "far", "web", nil, node.Meta(map[string]string{"tenant": "a&b\r\nX: €", "plan": "", "http.x-a": "1", "http.wilco-meta": "forged"}))
	r.must(err)
	r.ask("GET", "/", "", "Wilco-Meta: "+want+"&http.x-b=1&wilco.http=")
	for range 2 {
		if req := <-got; req.Header.Get("Wilco-Meta") != want || req.Header["X-B"] != nil {
			t.Errorf("the service got %v", req.Header)
		}
	}
}

func TestAnEventStreamHasNoDeadlineUnlessSomeoneSetOne(t *testing.T) {
	h, got := record()
	r := newRig(t, "", h)
	r.offer("limited", ServiceConfig{URL: r.service.URL}, node.DefaultTimeout(time.Hour))
	const listen, day = "Accept: text/event-stream", 24 * time.Hour
	for _, c := range []struct {
		op, method string
		flag       time.Duration
		header     []string
		want       time.Duration
	}{
		{"web", "GET", 0, []string{listen}, protocol.MaxTimeout},
		{"web", "POST", 0, []string{listen, "Mcp-Method: subscriptions/listen"}, protocol.MaxTimeout},
		{"web", "POST", 0, nil, day},
		{"web", "POST", 0, []string{listen, key + "1"}, day},
		{"web", "POST", 0, []string{key + "2"}, protocol.DefaultTimeout},
		{"web", "GET", 0, []string{listen, "Wilco-Timeout: 20m"}, 20 * time.Minute},
		{"web", "GET", 30 * time.Minute, []string{listen}, 30 * time.Minute},
		{"limited", "GET", 0, []string{listen}, time.Hour},
	} {
		r.forward(&Forwarder{Caller: r.api, Op: c.op, Timeout: c.flag})
		r.want(r.ask(c.method, "/", "", c.header...), http.StatusOK, "")
		if left, err := timespan.Parse((<-got).Header.Get("Wilco-Timeout")); err != nil || (c.want-left).Abs() > time.Minute {
			t.Errorf("%+v has %v left, %v", c, left, err)
		}
	}
}

func TestOnlyAnUnbrokenRunOfRetriesIsAnOutage(t *testing.T) {
	var o outage
	now := time.Now()
	for _, c := range [][2]time.Duration{{0, 0}, {8 * time.Second, 8 * time.Second}, {time.Minute, 68 * time.Second}, {time.Hour, 0}} {
		if now = now.Add(c[0]); o.extend(now) != c[1] {
			t.Errorf("after a pause of %v the outage has lasted %v, not %v", c[0], o.extend(now), c[1])
		}
	}
}
