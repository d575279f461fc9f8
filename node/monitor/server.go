package monitor

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"
)

// Server is an HTTP listener of this package.
type Server struct {
	url     string
	http    *http.Server
	serving sync.WaitGroup
}

// serve answers on l, where path is the one for people to open.
func serve(l net.Listener, path string, h http.Handler) *Server {
	s := &Server{
		url:  "http://" + l.Addr().String() + path,
		http: &http.Server{Handler: h, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute},
	}
	s.serving.Go(func() { _ = s.http.Serve(l) }) // ends by Close
	return s
}

// URL is the one to open.
func (s *Server) URL() string {
	if s == nil {
		return ""
	}
	return s.url
}

// Close hangs up on the server's clients.
func (s *Server) Close() error {
	defer s.serving.Wait()
	return s.http.Close()
}

func serveMetrics(addr string, metrics http.Handler) (*Server, error) {
	l, err := net.Listen("tcp", strings.TrimSpace(addr))
	if err != nil {
		return nil, fmt.Errorf("cannot serve metrics: %w; give them a free HOST:PORT, such as 127.0.0.1:9464", err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metrics)
	if l.Addr().(*net.TCPAddr).IP.IsLoopback() {
		return serve(l, "/metrics", forLoopback(mux)), nil
	}
	return serve(l, "/metrics", mux), nil
}

// forLoopback refuses a request that names another host, as one does from a
// page whose owner has pointed its DNS name at this machine.
func forLoopback(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isLoopback(r.Host) {
			http.Error(w, "ask for this page as localhost or 127.0.0.1", http.StatusMisdirectedRequest)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// isLoopback looks up no name.
func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}
