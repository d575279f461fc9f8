package web

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

// countingReader adds to a total what is read of it.
type countingReader struct {
	io.Reader
	total *atomic.Int64
}

func (r countingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.total.Add(int64(n))
	return n, err
}

func TestUploadsStayUnreadUntilThereIsRoomOrTheirTimeIsUp(t *testing.T) {
	const size, uploads, room = 256 << 10, 20, 7
	nodetest.Run(t, []string{"near", "far"}, func(t *testing.T, net *nodetest.Network) {
		release := make(chan struct{})
		net.Start("far", node.Config{Allow: []string{"near"}}, func(n *node.Node) {
			n.Handle("web", func(context.Context, *node.Request) ([]byte, error) {
				<-release
				return []byte("HTTP/1.1 204 \r\n\r\n"), nil
			})
		})
		near := net.Start("near", node.Config{Limits: node.Limits{Body: 2 * size, PeerBytes: room * size}}, nil).Node()
		api := gateway.New(gateway.Config{Node: near})
		var read atomic.Int64
		upload := func(timeout time.Duration, want int) {
			w, req := httptest.NewRecorder(), httptest.NewRequest("POST", "/", countingReader{strings.NewReader(strings.Repeat("x", size)), &read})
			req.Host, req.ContentLength = "localhost", size
			(&Forwarder{Caller: api, Peer: "far", Op: "web", Timeout: timeout}).ServeHTTP(w, req)
			if w.Code != want {
				t.Errorf("got %d %s, want %d", w.Code, w.Body, want)
			}
		}
		var clients sync.WaitGroup
		for range uploads {
			clients.Go(func() { upload(0, http.StatusNoContent) })
		}
		time.Sleep(5 * time.Second)
		start := time.Now()
		upload(time.Second, http.StatusServiceUnavailable)
		if waited := time.Since(start); waited != time.Second {
			t.Errorf("an upload with a second to live waited %v", waited)
		}
		if n := read.Load() / size; n == 0 || n > room {
			t.Errorf("%d bodies were read, with room for %d", n, room)
		}
		close(release)
		clients.Wait()
	})
}
