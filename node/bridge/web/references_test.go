package web

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

func TestReferencesInHeadersLeadThroughThePort(t *testing.T) {
	r := newRig(t, "/app", func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set(req.Header.Get("X-Name"), req.Header.Get("X-Value"))
	})
	expand := strings.NewReplacer("SERVICE", r.service.URL, "LOCALHOST", strings.Replace(r.service.URL, "127.0.0.1", "localhost", 1), "PORT", r.port.URL).Replace
	for _, c := range [][3]string{
		{"Location", "SERVICE/app/", "/.wilco"},
		{"Location", "LOCALHOST/app/a?b", "/a?b"},
		{"Location", "app/a%2Fb|c", "/a%2Fb|c"},
		{"Location", "?page=2", "?page=2"},
		{"Location", "http://127.0.0.1:1/app/callback", "http://127.0.0.1:1/app/callback"},
		{"Content-Location", "/app/../app/a", "/a"},
		{"Link", `<SERVICE/app/a?p=2>; rel="next", </app/b>, <https://other.test/app>`, `<PORT/a?p=2>; rel="next", </b>, <https://other.test/app>`},
		{"Refresh", "5; URL=/app/a", "5; URL=/a"},
		{"Set-Cookie", "a=/app; path=/app/; Domain=localhost; Secure", "a=/app; path=/; Secure"},
		{"Set-Cookie", "path=/app/x; Path=/app/api", "path=/app/x; Path=/api"},
		{"Set-Cookie", "a=1; Path=/apple; Domain=other.test", "a=1; Path=/apple; Domain=other.test"},
	} {
		if got := r.ask("GET", "/", "", "X-Name: "+c[0], "X-Value: "+expand(c[1])).header.Get(c[0]); got != expand(c[2]) {
			t.Errorf("%s: %s became %s, not %s", c[0], c[1], got, c[2])
		}
	}
}

func TestOAuthMetadataLeadsThroughThePort(t *testing.T) {
	const document = "/.well-known/oauth-protected-resource"
	const metadata = `{"resource" : %q, "authorization_servers": ["https://other.test", %q], "n": 1.0}`
	for _, c := range []struct{ root, at, resource, want string }{
		{"", document + "/mcp", "/mcp", "/mcp"},
		{"/mcp", document + "/mcp", "/mcp", "/"},
		{"/mcp", document, "", "/"},
		{"/mcp/", document + "/mcp", "/mcp", "/"},
		{"/app", document + "/app/mcp", "/app/mcp", "/mcp"},
		{"/app", "/app" + document + "/mcp", "/app/mcp", "/mcp"},
	} {
		r := newRig(t, c.root, func(w http.ResponseWriter, req *http.Request) {
			origin := "http://" + req.Host
			if req.URL.Path == c.at && req.Header["Accept-Encoding"] == nil {
				fmt.Fprintf(w, metadata, origin+c.resource, origin+strings.TrimRight(c.root, "/")+"/as")
				return
			}
			w.Header().Set("WWW-Authenticate", `Bearer error="invalid_token", resource_metadata="`+origin+c.at+`"`)
			w.WriteHeader(http.StatusUnauthorized)
		})
		challenge := r.ask("POST", "/", "").header.Get("WWW-Authenticate")
		_, target, _ := strings.Cut(strings.TrimSuffix(challenge, `"`), `resource_metadata="`+r.port.URL)
		if target == "" {
			t.Fatalf("under %q the challenge is %s", c.root, challenge)
		}
		r.want(r.ask("GET", target, "", "Accept-Encoding: gzip"), http.StatusOK, fmt.Sprintf(metadata, r.port.URL+c.want, r.port.URL+"/as"))
	}
}

func TestOnlyAReadOfOAuthMetadataLeavesTheURL(t *testing.T) {
	h, got := record()
	r := newRig(t, "/app", h)
	for _, c := range [][3]string{
		{"GET", "/.well-known/oauth-protected-resource/x", "/.well-known/oauth-protected-resource/app/x"},
		{"POST", "/.well-known/oauth-protected-resource", "/app/.well-known/oauth-protected-resource"},
		{"GET", "/.well-known/other", "/app/.well-known/other"},
		{"GET", "/.wilco-host", "/app/.wilco-host"},
	} {
		if r.ask(c[0], c[1], ""); (<-got).RequestURI != c[2] {
			t.Errorf("%s %s did not reach %s", c[0], c[1], c[2])
		}
	}
}

func TestTheEndpointEventLeadsThroughThePort(t *testing.T) {
	next := make(chan string)
	r := newRig(t, "/tools", events(next, nil))
	for _, endpoint := range []string{"/tools/messages/?session=1", r.service.URL + "/tools/messages/?session=1", "messages/?session=1"} {
		res, _ := r.open("GET", "/sse", "")
		next <- ": hello\r\n\r\nevent: endpoint\r\ndata: " + endpoint[:5]
		next <- endpoint[5:] + "\r\n\r\n"
		r.wantNext(res.Body, ": hello\r\n\r\nevent: endpoint\r\ndata: /messages/?session=1\r\n\r\n")
		const later = "event: endpoint\ndata: /tools/x\n\n"
		next <- later
		next <- "end"
		if rest, err := io.ReadAll(res.Body); err != nil || string(rest) != later {
			t.Errorf("the rest is %q, %v", rest, err)
		}
		res.Body.Close()
	}
}

func TestACardNamesTheBaseWithOrWithoutItsLastSlash(t *testing.T) {
	const card = `{"name":"a","supportedInterfaces":[{"url":%q},{"url":%q}]}`
	for root, want := range map[string][2]string{"/a": {"", "/.wilco"}, "/a/": {"/.wilco", "/"}} {
		r := newRig(t, root, func(w http.ResponseWriter, req *http.Request) {
			if !strings.HasSuffix(req.URL.Path, ".json") {
				fmt.Fprint(w, req.RequestURI)
				return
			}
			fmt.Fprintf(w, card, "http://agent.test/a", "http://agent.test/a/")
		})
		r.want(r.ask("GET", "/.well-known/agent-card.json", ""), http.StatusOK, fmt.Sprintf(card, r.port.URL+want[0], r.port.URL+want[1]))
		r.want(r.ask("POST", cmp.Or(want[0], "/"), ""), http.StatusOK, "/a")
		r.want(r.ask("POST", want[1], ""), http.StatusOK, "/a/")
		r.want(r.ask("POST", want[0]+"/message:send", ""), http.StatusOK, "/a/message:send")
	}
}
