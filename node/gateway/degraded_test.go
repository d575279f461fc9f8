package gateway_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

func TestEveryFormOfResponseMarksADegradedReply(t *testing.T) {
	nodetest.Run(t, []string{"a", "b"}, func(t *testing.T, net *nodetest.Network) {
		net.Start("b", node.Config{Allow: []string{"a"}}, func(n *node.Node) {
			n.Handle("fail", func(context.Context, *node.Request) ([]byte, error) { return nil, errors.New("it broke") })
			n.Handle("half", func(_ context.Context, req *node.Request) ([]byte, error) {
				req.MarkPartial("the rest")
				return nil, req.Send([]byte("half"))
			})
		})
		a := net.Start("a", node.Config{Routes: []node.Route{{Options: []node.CallOption{node.Fallbacks(node.Static([]byte("sorry")))}}}}, nil)
		api := gateway.New(gateway.Config{Node: a.Node()})
		post := func(path, accept string) (w *httptest.ResponseRecorder, aborted any) {
			defer func() { aborted = recover() }()
			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, path, nil)
			r.Header.Set("Accept", accept)
			api.ServeHTTP(w, r)
			return w, nil
		}
		for _, path := range []string{"/v1/call/b/fail", "/v1/stream/b/fail"} {
			w, _ := post(path, "")
			if w.Code != http.StatusNonAuthoritativeInfo || w.Body.String() != "sorry" || w.Header().Get("Wilco-Degraded") != "cause=failed&kind=static&ran=yes" {
				t.Errorf("%s: %d %v %q", path, w.Code, w.Header(), w.Body)
			}
		}
		if w, _ := post("/v1/stream/b/half", "application/x-ndjson"); !strings.Contains(w.Body.String(), `"degraded":{"kind":"partial","missing":"the rest"}`) {
			t.Errorf("the events are %s", w.Body)
		}
		if _, aborted := post("/v1/stream/b/half", ""); aborted == nil {
			t.Error("plain bytes that turned out degraded ended as a real reply does")
		}
	})
}
