package web

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
)

// conversation is a client's request, and the service's replies to it and to the
// resends that they ask for.
type conversation struct {
	method, path, query string
	header              http.Header
	body                string
	chunked             bool
	replies             []scriptedReply
}

type scriptedReply struct {
	status int
	header http.Header
	pieces []string
	cut    bool
}

var longValue = strings.Repeat("long", 300)

type generator struct {
	*rand.Rand
	// origin and prefix are the service's.
	origin, prefix string
}

func oneOf[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func generate(seed uint64, origin, prefix string) conversation {
	g := generator{rand.New(rand.NewPCG(seed, 0)), origin, prefix}
	c := conversation{
		method: oneOf(g, "GET", "GET", "POST", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "PROPFIND"),
		path:   g.path(), query: g.query(), body: g.body(), chunked: g.oneIn(4),
		header: g.header("Accept", "Accept-Encoding", "Authorization", "Content-Type", "If-None-Match", "Range", "User-Agent", "X_under.score"),
	}
	if g.oneIn(2) {
		c.header.Set("Idempotency-Key", fmt.Sprint("key ", seed))
	}
	for range g.IntN(4) {
		c.replies = append(c.replies, g.reply(oneOf(g, 301, 302, 303, 307, 307, 308, 401, 429)))
	}
	last := g.reply(oneOf(g, 200, 200, 200, 201, 204, 206, 304, 400, 403, 404, 409, 418, 500, 503, 599))
	last.cut = last.header["Content-Length"] == nil && len(last.pieces) > 0 && c.method != "HEAD" && g.oneIn(4)
	c.replies = append(c.replies, last)
	return c
}

func (g generator) segment() string {
	return oneOf(g, "a", "a", "a", "app", "a%2Fb", "%2f", "idp|42", "{x}", "v1^", "[1]", "100%25", "%e2%82%ac", "caf\xc3\xa9", "\xff",
		"a;b=c", "x@y", "a+b", `"<'>`, "..a", "%41", "*", "`")
}

func (g generator) path() string {
	path := "/"
	for i := range g.IntN(4) {
		if path += g.segment(); i == 0 || g.oneIn(2) {
			path += oneOf(g, "/", "/", "/", "//")
		}
	}
	return path
}

func (g generator) query() string {
	return oneOf(g, "", "", "?", "?a=1&a=2", "?x=a%2Fb&y=a+b;z", "?q={a|b}", "?bad=%zz", "?up=../..", "??")
}

func (g generator) header(names ...string) http.Header {
	h := http.Header{}
	for range g.IntN(5) {
		h.Add(oneOf(g, oneOf(g, names...), "X-Many"), oneOf(g, "", "plain", "a, b", `"quoted"`, "caf\xe9", "a\tb", longValue))
	}
	return h
}

func (g generator) body() string {
	if g.oneIn(3) {
		return oneOf(g, "", "", `{"b": 1, "a": 9007199254740993}`, "\r\n", "HTTP/1.1 200 \r\n\r\n", "0\r\n\r\n")
	}
	noise := make([]byte, oneOf(g, 0, 0, 1, 100, 100, 4<<10, 4<<10+1, maxWhole, maxWhole+1, 70<<10))
	_, _ = rand.NewChaCha8([32]byte{byte(g.Uint32())}).Read(noise)
	return string(noise)
}

func (g generator) reply(status int) scriptedReply {
	r := scriptedReply{status: status, header: g.header("Cache-Control", "Content-Encoding", "Etag", "Link", "Retry-After", "Www-Authenticate")}
	for range g.IntN(3) {
		r.header.Add("Set-Cookie", fmt.Sprintf("c%d=1; Path=%s; HttpOnly", g.Uint32(), oneOf(g, "/", g.prefix+"/a", g.prefix+"/a/", cmp.Or(g.prefix, "/"))))
	}
	if status/100 == 3 && status != http.StatusNotModified {
		r.header.Set("Location", g.location())
	}
	switch {
	case status == http.StatusNoContent, status == http.StatusNotModified:
	case g.oneIn(4):
		r.header.Set("Content-Type", "text/event-stream")
		for range 1 + g.IntN(5) {
			r.pieces = append(r.pieces, oneOf(g, ": ping\n\n", "data: 1\n\n", "event: endpoint\r\n", "data: https://other.test/x\r\n\r\n", "event: end", "da"))
		}
		r.pieces = append(r.pieces, "\n\n")
		r.pieces[0] = oneOf(g, "data: first\n\n", "event: endpoint\ndata: https://other.test/x\n\n")
	case g.oneIn(3):
		r.pieces = []string{g.body(), g.body()}
	default:
		r.pieces = []string{g.body()}
		r.header.Set("Content-Length", strconv.Itoa(len(r.pieces[0])))
		r.header.Set("X-Declares-Length", "1")
	}
	return r
}

// location is a reference to something at or under the service's URL.
func (g generator) location() string {
	path := oneOf(g, g.prefix+g.path(), g.prefix+g.path(), g.prefix+"/", cmp.Or(g.prefix, "/"), g.prefix+alias+"/x")
	return oneOf(g, g.origin+path, g.origin+g.prefix+"//x", path) + g.query()
}
