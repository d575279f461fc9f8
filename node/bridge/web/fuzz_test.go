package web

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/protocol"
)

func FuzzNoRequestLeavesTheBase(f *testing.F) {
	for _, call := range []string{"POST /a%2Fb?c=../d\nbody\n", "GET /\n", "GET /..;/x\n", "GET /%252e%2e/x\n", "GET //h/..a\n", "GET @h/\n"} {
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
		u, err := url.Parse(resolved)
		if err == nil && (u.Host != "service.test" || !strings.HasPrefix(path.Clean(strings.ReplaceAll(u.Path, `\`, "/"))+"/", "/app/")) {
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
		got := b.relocate(b.url, reference)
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
		body, err := io.ReadAll(res.Body)
		if res.StatusCode < http.StatusOK || whole(res) && len(body) > maxWhole {
			t.Fatalf("%q gave status %d and %d bytes", reply, res.StatusCode, len(body))
		}
		if scrub(res.Header, ours); err != nil || res.StatusCode/100 == 2 && res.Body == http.NoBody || res.StatusCode == http.StatusNotModified {
			return
		}

		// As a 401, it must fit a refusal, and come out of one whole or with no body.
		want := res.Header.Values("WWW-Authenticate")
		res.StatusCode, res.Body = http.StatusUnauthorized, io.NopCloser(bytes.NewReader(body))
		message := challenge(res).Error()
		got := challengeOf(&node.Error{Code: node.ErrBusy, Message: message}, nil)
		if got == nil || protocol.Clip(message) != message {
			t.Fatalf("%q became %q", reply, message)
		}
		defer got.Body.Close()
		carried, err := io.ReadAll(got.Body)
		short := len(reply) < maxChallenge/8
		if err != nil || !bytes.Equal(carried, body) && (short || len(carried) > 0) ||
			short && !slices.EqualFunc(got.Header.Values("WWW-Authenticate"), want, equalTrimmed) {
			t.Errorf("%q came back as %q and %q, %v", reply, got.Header, carried, err)
		}
	})
}

func equalTrimmed(a, b string) bool { return strings.TrimSpace(a) == strings.TrimSpace(b) }
