package web

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
)

// The differential test plays each generated conversation twice, directly and
// through two nodes, and compares what the service and the client saw. References
// are judged by where they lead: the client follows redirects and keeps cookies.

const conversations uint64 = 150

func TestBothEndsSeeWhatTheyWouldSeeDirectly(t *testing.T) {
	for _, root := range []string{"", "/app", "/v1/my%20app/"} {
		t.Run("under "+root, func(t *testing.T) {
			if difference := newStage(t, root).firstDifference(); difference != "" {
				t.Fatal(difference)
			}
		})
	}
}

func TestTheDifferentialTestFindsPlantedBugs(t *testing.T) {
	for name, bug := range map[string]func(w http.ResponseWriter, r *http.Request, port http.Handler){
		"a respelt target": func(w http.ResponseWriter, r *http.Request, port http.Handler) {
			r.RequestURI = r.URL.RequestURI()
			port.ServeHTTP(w, r)
		},
		"a lost header value": func(w http.ResponseWriter, r *http.Request, port http.Handler) {
			r.Header["X-Many"] = r.Header["X-Many"][:min(1, len(r.Header["X-Many"]))]
			port.ServeHTTP(w, r)
		},
		"a request sent twice": func(w http.ResponseWriter, r *http.Request, port http.Handler) {
			if r.Method == http.MethodDelete && r.ContentLength == 0 {
				port.ServeHTTP(httptest.NewRecorder(), r)
			}
			port.ServeHTTP(w, r)
		},
		"a base with one spelling": func(w http.ResponseWriter, r *http.Request, port http.Handler) {
			r.RequestURI = strings.Replace(r.RequestURI, alias+"?", "/?", 1)
			port.ServeHTTP(w, r)
		},
		"a cookie's path left as it was": func(w http.ResponseWriter, r *http.Request, port http.Handler) {
			port.ServeHTTP(tampering{w, func(h http.Header) {
				for i, cookie := range h["Set-Cookie"] {
					h["Set-Cookie"][i] = strings.Replace(cookie, "Path=", "Path=/app", 1)
				}
			}}, r)
		},
		"a cut that passes for an end": func(w http.ResponseWriter, r *http.Request, port http.Handler) {
			defer func() { _ = recover() }()
			port.ServeHTTP(w, r)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t, "/app")
			port := s.port.Config.Handler
			s.port = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { bug(w, r, port) }))
			defer s.port.Close()
			if s.firstDifference() == "" {
				t.Fatal("no difference was found")
			}
		})
	}
}

// tampering changes a response's headers.
type tampering struct {
	http.ResponseWriter
	change func(http.Header)
}

func (w tampering) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w tampering) WriteHeader(status int) {
	w.change(w.Header())
	w.ResponseWriter.WriteHeader(status)
}

// stage is a service that gives a conversation's replies in turn.
type stage struct {
	*rig
	root string

	mu         sync.Mutex
	replies    []scriptedReply
	transcript []string
}

func newStage(t *testing.T, root string) *stage {
	s := &stage{root: root}
	s.rig = newRig(t, root, s.serve)
	return s
}

func (s *stage) firstDifference() string {
	prefix := strings.TrimRight(s.root, "/")
	for seed := range conversations {
		c := generate(seed, s.service.URL, prefix)
		direct := prefix + c.path
		if c.path == "/" && s.root != "" {
			direct = s.root
		}
		want, got := s.play(c, s.service, direct), s.play(c, s.port, c.path)
		if !slices.Equal(want, got) {
			difference := fmt.Sprintf("seed %d, directly:\n%s\n\nthrough the port:\n%s", seed, strings.Join(want, "\n"), strings.Join(got, "\n"))
			return strings.ReplaceAll(difference, longValue, "(long)")
		}
	}
	return ""
}

func (s *stage) note(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.transcript = append(s.transcript, fmt.Sprintf(format, args...))
}

// comparableHeader is h without the node's own headers and the named ones.
func comparableHeader(h http.Header, except ...string) http.Header {
	h = h.Clone()
	maps.DeleteFunc(h, func(name string, _ []string) bool {
		return strings.HasPrefix(name, "Wilco-") || slices.Contains(except, name)
	})
	return h
}

func digest(body []byte) string { return fmt.Sprintf("%d bytes, %.4x", len(body), sha256.Sum256(body)) }

func (s *stage) serve(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	s.note("service: %s %q %q %s", r.Method, r.RequestURI, comparableHeader(r.Header, "Connection", "Idempotency-Key", "Traceparent", "Content-Length"), digest(body))
	reply := scriptedReply{status: http.StatusGone}
	s.mu.Lock()
	if len(s.replies) > 0 {
		reply, s.replies = s.replies[0], s.replies[1:]
	}
	s.mu.Unlock()
	w.Header()["Content-Type"] = nil
	maps.Copy(w.Header(), reply.header)
	w.WriteHeader(reply.status)
	for _, piece := range reply.pieces {
		say(w, piece)
	}
	if reply.cut {
		panic(http.ErrAbortHandler)
	}
}

// play is a client that follows redirects, keeps cookies and resends when asked to.
func (s *stage) play(c conversation, server *httptest.Server, path string) []string {
	s.mu.Lock()
	s.replies, s.transcript = c.replies, nil
	s.mu.Unlock()
	jar, _ := cookiejar.New(nil)
	host, header := server.Listener.Addr().String(), c.header.Clone()
	for range c.replies {
		at := &url.URL{Scheme: "http", Host: host, Path: path}
		header.Del("Cookie")
		// A jar puts longer paths first, and a path is shorter at the port.
		cookies := jar.Cookies(at)
		slices.SortFunc(cookies, func(a, b *http.Cookie) int { return strings.Compare(a.Name, b.Name) })
		for _, cookie := range cookies {
			(&http.Request{Header: header}).AddCookie(cookie)
		}
		res := s.exchange(host, c.method, path+c.query, header, c.body, c.chunked)
		jar.SetCookies(at, res.Cookies())
		switch status := res.StatusCode; {
		case status == http.StatusUnauthorized:
			header.Add("Authorization", "Bearer new")
		case res.Header["Location"] != nil:
			path, c.query = s.follow(host, path, res.Header.Get("Location"))
			if status < http.StatusTemporaryRedirect && c.method != http.MethodHead {
				c.method, c.body, c.chunked = http.MethodGet, "", false
			}
		}
		res.Body.Close()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.transcript
}

// follow resolves a reference as it was written, with none of the code under test.
func (s *stage) follow(host, from, reference string) (path, query string) {
	path, _, _ = strings.Cut(reference, "?")
	query = reference[len(path):]
	path = strings.TrimPrefix(path, "http://"+host)
	switch {
	case strings.HasPrefix(path, "http://"), strings.HasPrefix(reference, "//"):
		s.note("client: is led away, to %s", reference)
		return "/", ""
	case !strings.HasPrefix(path, "/"):
		path = from[:strings.LastIndex(from, "/")+1] + path
	}
	return path, query
}

// exchange writes its request by hand, since net/http would respell the target.
func (s *stage) exchange(host, method, target string, header http.Header, body string, chunked bool) *http.Response {
	conn, err := net.Dial("tcp", host)
	s.must(err)
	defer conn.Close()
	out := bytes.NewBufferString(method + " " + target + " HTTP/1.1\r\nHost: " + host + "\r\n")
	s.must(header.Write(out))
	if chunked && body != "" {
		fmt.Fprintf(out, "Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", len(body), body)
	} else {
		fmt.Fprintf(out, "Content-Length: %d\r\n\r\n%s", len(body), body)
	}
	_, err = out.WriteTo(conn)
	s.must(err)
	res, err := http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: method})
	s.must(err)
	text, err := io.ReadAll(res.Body)
	seen := digest(text)
	if err != nil {
		seen = "a body that broke off"
	}
	// The length of a body that has none declared is the last hop's to give or not.
	h := comparableHeader(res.Header, "Date", "Location", "Set-Cookie", "Content-Length")
	if res.Header["X-Declares-Length"] != nil {
		h["Content-Length"] = res.Header["Content-Length"]
	}
	s.note("client: %d %q %s", res.StatusCode, h, seen)
	return res
}
