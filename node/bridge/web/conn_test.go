package web

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/internal/loopback"
)

// offerRaw forwards to a service that has the connections themselves.
func (r *rig) offerRaw(serve func(net.Conn)) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	r.must(err)
	var serving sync.WaitGroup
	r.Cleanup(func() { l.Close(); serving.Wait() })
	serving.Go(func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			serving.Go(func() { defer conn.Close(); serve(conn) })
		}
	})
	r.offer("raw", ServiceConfig{URL: "http://" + l.Addr().String()})
	r.forward(&Forwarder{Caller: r.api, Op: "raw"})
}

func TestUsersShareNoConnection(t *testing.T) {
	r := newRig(t, "", func(w http.ResponseWriter, req *http.Request) { fmt.Fprint(w, req.RemoteAddr) })
	users := map[string]string{} // by connection
	for _, caller := range []*node.Node{r.near, loopback.Caller(t, r.far, node.Config{})} {
		for _, token := range []string{"alice", "bob", "", "alice"} {
			conn, err := caller.Call(t.Context(), "far", "web", nil, node.Meta(map[string]string{"http.authorization": token}))
			r.must(err)
			if other, used := users[string(conn)]; used && other != caller.ID()+token {
				t.Errorf("%q was given the connection of %s", token, other)
			}
			users[string(conn)] = caller.ID() + token
		}
	}
}

// Python's http.server is such a service, unless each handler reads the body.
func TestABodyThatAServiceLeftUnreadIsNoPartOfTheNextRequest(t *testing.T) {
	r := newRig(t, "", echo)
	r.offerRaw(func(conn net.Conn) {
		for in := bufio.NewReader(conn); ; {
			req, err := http.ReadRequest(in)
			if err != nil {
				return
			}
			answer := fmt.Sprint(req.Method, " ", req.Close)
			fmt.Fprintf(conn, "HTTP/1.1 %s \r\nContent-Length: %d\r\n\r\n%s", req.URL.Path[1:], len(answer), answer)
		}
	})
	r.want(r.ask("POST", "/401", "secret"), http.StatusUnauthorized, "POST false")
	r.want(r.ask("GET", "/200", "secret"), http.StatusOK, "GET true")
	r.want(r.ask("GET", "/200", ""), http.StatusOK, "GET false")
}

func TestAServiceThatAcceptsAnUploadBeforeReadingItGetsAllOfIt(t *testing.T) {
	const size = 8 << 20
	r, read := newRig(t, "", echo), make(chan int64, 1)
	r.offerRaw(func(conn net.Conn) {
		var n int64
		if req, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
			fmt.Fprint(conn, "HTTP/1.1 202 \r\nContent-Length: 0\r\n\r\n")
			n, _ = io.Copy(io.Discard, req.Body)
		}
		read <- n
	})
	r.want(r.ask("POST", "/", strings.Repeat("x", size)), http.StatusAccepted, "")
	if n := <-read; n != size {
		t.Fatalf("the service got %d of %d bytes", n, size)
	}
}

func TestAnEarlyAnswerToALargeUploadReachesTheClient(t *testing.T) {
	for _, resets := range []bool{true, false} {
		r := newRig(t, "", echo)
		r.offerRaw(func(conn net.Conn) {
			_, _ = http.ReadRequest(bufio.NewReader(conn))
			fmt.Fprint(conn, "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 413 Too Large\r\nContent-Length: 4\r\n\r\nless")
			if !resets { // as a close does with the upload unread
				<-t.Context().Done()
			}
		})
		for range 2 {
			r.want(r.ask("POST", "/", strings.Repeat("x", 8<<20)), http.StatusRequestEntityTooLarge, "less")
		}
	}
}
