package web

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"net/url"
	"path"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
)

func FuzzNoRequestLeavesTheBase(f *testing.F) {
	for _, call := range []string{"POST /a%2Fb?c=../d\nbody\n", "GET /\n", "GET /..;/x\n", "GET /%252e%2e/x\n", "GET //h/..a\n", "GET @h/\n", "GET /.wilco\n", "GET /.well-known/oauth-protected-resource/x\n"} {
		f.Add([]byte(call))
	}
	b, _ := parseBase("http://service.test/app/")
	f.Fuzz(func(t *testing.T, call []byte) {
		method, target, body, err := decodeRequest(call)
		if err != nil {
			return
		}
		if again := encodeRequest(method, target, body); !bytes.Equal(again, call) {
			t.Errorf("%q came back as %q", call, again)
		}
		resolved, err := b.resolve(method, target)
		if err != nil {
			return
		}
		u, err := url.Parse("http://service.test" + resolved)
		if err != nil {
			return
		}
		reached := path.Clean(strings.ReplaceAll(u.Path, `\`, "/"))
		if document, rest := cutOAuthMetadata(reached); document != "" && reads(method) {
			reached = cmp.Or(rest, "/app")
		}
		if u.Host != "service.test" || !strings.HasPrefix(reached+"/", "/app/") {
			t.Errorf("%q leads to %v", target, u)
		}
	})
}

func FuzzALocationIsKeptOrLeadsThroughThePort(f *testing.F) {
	for _, reference := range []string{"/app/a?b#c", "next", "/app//h", `/app/\h`, "HTTP://Service.test:80/app", "//other.test/app/"} {
		f.Add(reference)
	}
	b, _ := parseBase("http://service.test/app/")
	port := &url.URL{Scheme: "http", Host: "port.test"}
	f.Fuzz(func(t *testing.T, reference string) {
		got := references{base: b, from: "/app/", port: port.String()}.relative(reference)
		if got == reference {
			return
		}
		// A browser takes a backslash for a slash.
		if u, err := port.Parse(got); err != nil || u.Host != port.Host || strings.HasPrefix(got, `/\`) {
			t.Errorf("%q became %q, %v", reference, got, err)
		}
	})
}

func FuzzHeader(f *testing.F) {
	f.Add("x-many", "one\n\ncafé")
	f.Add("Wilco_Caller", "forged")
	f.Add("a: b\r\nc", "€\r")
	f.Fuzz(func(t *testing.T, name, text string) {
		h, err := decodeHeader(map[string]string{metaHeader + name: text})
		if err != nil {
			return
		}
		if again, err := decodeHeader(encodeHeader(h)); !reflect.DeepEqual(h, again) {
			t.Errorf("%q came back as %q, %v", h, again, err)
		}
		var wire bytes.Buffer
		if _ = h.Write(&wire); bytes.Count(wire.Bytes(), []byte("\r\n")) != len(h.Values(name)) {
			t.Errorf("%q is written as %q", h, wire.Bytes())
		}
	})
}

func FuzzResponse(f *testing.F) {
	f.Add("HTTP/1.1 401 \r\nContent-Length: 2\r\nWww-Authenticate: Basic realm=\xe9\r\n\r\n\xff\n")
	f.Add("HTTP/1.1 200 \r\nSet-Cookie: a\r\nSet-Cookie: b\r\n\r\n" + strings.Repeat("\xff", 2000))
	f.Add("HTTP/1.1 101 \r\n\r\n")
	f.Fuzz(func(t *testing.T, reply string) {
		res, err := decodeResponse(strings.NewReader(reply), nil)
		if err != nil {
			return
		}
		defer res.Body.Close()
		body, _ := io.ReadAll(res.Body)
		if res.StatusCode < http.StatusOK || whole(res) && len(body) > maxWhole {
			t.Fatalf("%q gave status %d and %d bytes", reply, res.StatusCode, len(body))
		}
	})
}

func FuzzAPathThatLeadsThroughThePortLeadsBack(f *testing.F) {
	for _, path := range []string{
		"/app", "/app/", "/app//", "/app/.wilco", "/app/.wilco/x", "/app/.wilco-host", "/app/.well-known/oauth-protected-resource",
		"/.well-known/oauth-protected-resource", "/.well-known/oauth-protected-resource/app/", "/.well-known/oauth-authorization-server/app/.wilco-host",
	} {
		f.Add(path)
	}
	f.Fuzz(func(t *testing.T, path string) {
		for _, m := range []mount{mountAt("/app"), mountAt("/app/"), mountAt("/app//")} {
			target, ok := m.toPort(path)
			if _, below := cutDir(path, "/app"); below && !ok || ok && (m.toService(http.MethodGet, target) != path || namesHost(target)) {
				t.Errorf("under %s, %q became %q, %v", m.root, path, target, ok)
			}
		}
	})
}

func FuzzOnlyAnEndpointChangesInAStream(f *testing.F) {
	for _, stream := range []string{"event: endpoint\ndata: /a\n\ndata: /a\n\n", "\uFEFF: hi\r\n\r\nevent:endpoint\r\nid: 1\r\ndata:/a\r\n", "event: endpoint\rdata", "data\n"} {
		f.Add(stream)
	}
	f.Fuzz(func(t *testing.T, stream string) {
		rewrites := 0
		got, err := io.ReadAll(newEndpointReader(iotest.OneByteReader(strings.NewReader(stream)), func(url string) string { rewrites++; return url }))
		if err != nil || string(got) != stream || rewrites > min(1, strings.Count(stream, "endpoint")) {
			t.Errorf("%q became %q, with %d rewrites: %v", stream, got, rewrites, err)
		}
	})
}

func FuzzAResponseThatNeverNamesTheServiceIsUnchangedAtTheRoot(f *testing.F) {
	for _, text := range []string{`a=b; Path=/x; Domain=other.test`, `</a>; rel="next", <//other.test>`, `Bearer resource_metadata="/a"`, `0; url='x'`, `{"resource" : "http://other.test", "a\"":["/"]}`} {
		f.Add(text)
	}
	b, _ := parseBase("http://zq")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.ContainsAny(text, "qQ") || strings.Contains(text, `\u`) {
			return
		}
		h := http.Header{"Location": {text}, "Link": {text}, "Refresh": {text}, "Www-Authenticate": {text}, "Set-Cookie": {text}}
		res := &http.Response{StatusCode: http.StatusOK, Header: h.Clone(), Body: io.NopCloser(strings.NewReader(text))}
		references{base: b, from: oauthMetadata[0], port: "http://port.test"}.rewrite(http.MethodGet, res)
		res.Header.Del("Content-Length")
		if body, _ := io.ReadAll(res.Body); string(body) != text || !reflect.DeepEqual(res.Header, h) {
			t.Errorf("%q became %q and %q", text, res.Header, body)
		}
	})
}
