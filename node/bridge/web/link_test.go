package web

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

// inVirtualTime forwards to bridge, which stands for a Service, over a network that a test can cut.
func inVirtualTime(t *testing.T, bridge func(*nodetest.Network) node.Handler, test func(*testing.T, *nodetest.Network, *Forwarder)) {
	nodetest.Run(t, []string{"near", "far"}, func(t *testing.T, net *nodetest.Network) {
		net.Start("far", node.Config{Allow: []string{"near"}}, func(n *node.Node) { n.Handle("web", bridge(net)) })
		near := net.Start("near", node.Config{}, nil).Node()
		test(t, net, &Forwarder{Caller: gateway.New(gateway.Config{Node: near}), Peer: "far", Op: "web"})
	})
}

// fetch reports whether the response ended as a whole one does.
func fetch(f *Forwarder, method string, header http.Header) (w *httptest.ResponseRecorder, ended bool) {
	w, req := httptest.NewRecorder(), httptest.NewRequest(method, "/", nil)
	req.Host, req.Header = "localhost", header
	defer func() { ended = recover() == nil }()
	f.ServeHTTP(w, req)
	return w, true
}

func TestA401ThatIsLostWithItsLinkArrivesAndItsResendRuns(t *testing.T) {
	var runs atomic.Int32
	inVirtualTime(t, func(net *nodetest.Network) node.Handler {
		return func(_ context.Context, req *node.Request) ([]byte, error) {
			net.Partition("near", "far")
			time.AfterFunc(5*time.Second, func() { net.Heal("near", "far") })
			return fmt.Appendf(nil, "HTTP/1.1 401 \r\nWilco-Echo: %s\r\nContent-Length: 1\r\n\r\n%d", req.Meta[metaKeyOf(headerEcho)], runs.Add(1)), nil
		}
	}, func(t *testing.T, _ *nodetest.Network, f *Forwarder) {
		for _, want := range []string{"1", "2", "3"} {
			if w, _ := fetch(f, "POST", http.Header{"Idempotency-Key": {"k"}}); w.Code != http.StatusUnauthorized || w.Body.String() != want {
				t.Fatalf("request %s got %d %s", want, w.Code, w.Body)
			}
		}
	})
}

// ticking is a stream with an event every 5 minutes for half an hour.
func ticking(*nodetest.Network) node.Handler {
	return func(ctx context.Context, req *node.Request) ([]byte, error) {
		err := req.Send([]byte("HTTP/1.1 200 \r\nContent-Type: text/event-stream\r\n\r\n"))
		for i := 0; i < 6 && err == nil; i++ {
			select {
			case <-time.After(5 * time.Minute):
			case <-ctx.Done():
			}
			err = req.Send([]byte("data: tick\n\n"))
		}
		return nil, err
	}
}

func TestAStreamOutlastsTheUsualDeadline(t *testing.T) {
	inVirtualTime(t, ticking, func(t *testing.T, _ *nodetest.Network, f *Forwarder) {
		if w, ended := fetch(f, "GET", http.Header{}); !ended || strings.Count(w.Body.String(), "tick") != 6 {
			t.Fatalf("got %q, and ended is %v", w.Body, ended)
		}
	})
}

func TestAStreamBreaksOffOnceItsPeerHasBeenAwayTooLong(t *testing.T) {
	inVirtualTime(t, ticking, func(t *testing.T, net *nodetest.Network, f *Forwarder) {
		time.AfterFunc(time.Second, func() { net.Partition("near", "far") })
		start := time.Now()
		_, ended := fetch(f, "GET", http.Header{})
		if took := time.Since(start); ended || took < maxOutage || took > maxOutage+time.Minute {
			t.Fatalf("after %v, ended is %v", took, ended)
		}
	})
}
