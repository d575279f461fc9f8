package a2a

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/transform"
	"pgregory.net/rapid"
)

func recognize(method, path, body string) *Exchange {
	return Recognize(httptest.NewRequest(method, "http://port"+path, nil), []byte(body))
}

// portAt stands for a port whose root is the path base.
func portAt(base string) Port {
	return Port{Origin: "http://port", URLOf: func(u *url.URL) (string, bool) {
		rest, under := strings.CutPrefix(u.EscapedPath(), base)
		return "http://port" + rest, under && (rest == "" || rest[0] == '/')
	}}
}

func TestOnlyASentMessageHasAKey(t *testing.T) {
	const params = `{"message":{"messageId":"m"}}`
	for _, c := range []struct {
		path, body string
		keyed      bool
	}{
		{"/", `{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":` + params + `}`, true},
		{"/a", `{"jsonrpc":"2.0","id":1,"method":"SendStreamingMessage","params":` + params + `}`, true},
		{"/", `{"jsonrpc":"2.0","id":1,"method":"message/send","params":` + params + `}`, true},
		{"/", `{"jsonrpc":"2.0","method":"message/stream","params":` + params + `}`, true},
		{"/tenant/message:send", params, true},
		{"/v1/message:stream", `{"message":{"message_id":"m"}}`, true},
		{"/", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":` + params + `}`, false},
		{"/", `{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{"message":{"messageId":""}}}`, false},
		{"/", `{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":[]}`, false},
		{"/", `{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":` + params, false},
		{"/", `[{"jsonrpc":"2.0"}]`, false},
		{"/message:send", `{"message":{"messageId":7}}`, false},
		{"/chat", params, false},
	} {
		if x := recognize("POST", c.path, c.body); (x != nil && x.Key != "") != c.keyed {
			t.Errorf("%s %s gave %+v", c.path, c.body, x)
		}
	}
}

func TestOnlyTheRequestsOwnIDIsReplaced(t *testing.T) {
	const before, after = `{"a":{"id":1},"id":`, `,"jsonrpc":"2.0","method":"SendMessage","params":{"id":1,"message":{"messageId":"m"},"n":9007199254740993}}`
	for id, replaced := range map[string]bool{"1": true, "-1.5e3": true, `"a\"b"`: true, "null": false, "{}": false} {
		x := recognize("POST", "/", before+id+after)
		if replaced {
			id = `"` + x.Key + `"`
		}
		if string(x.Body) != before+id+after {
			t.Errorf("the body became %s", x.Body)
		}
	}
}

func TestReplacingInAStreamIsReplacingInTheWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		old, long := []byte(`"aa"`), bytes.Repeat([]byte("n"), rapid.SampledFrom([]int{0, 1, 5000}).Draw(t, "length"))
		text := []byte(strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{`"`, "a", `"aa"`, "\n"})).Draw(t, "text"), ""))
		var in io.Reader = bytes.NewReader(text)
		if rapid.Bool().Draw(t, "dripping") {
			in = iotest.OneByteReader(in)
		}
		got, err := io.ReadAll(transform.NewReader(in, &replacer{old: old, new: long}))
		if err != nil || !bytes.Equal(got, bytes.ReplaceAll(text, old, long)) {
			t.Fatalf("got %.100q, %v", got, err)
		}
	})
}

func TestACardsInterfacesLeadThroughThePortOrAreDropped(t *testing.T) {
	const wellKnown = "/.well-known/agent-card.json"
	for _, c := range []struct{ path, request, base, card, want string }{
		{
			path: wellKnown,
			card: `{"name":"a","n":9007199254740993,"iconUrl":"http://h/i","signatures":[{}],"supportedInterfaces":[null,
				{"url":"http://h:2","protocolBinding":"GRPC"},{"url":"https://h/rest?v=1","protocolBinding":"HTTP+JSON"},{"url":"wss://h"},{"url":"http://h"}]}`,
			want: `{"iconUrl":"http://h/i","n":9007199254740993,"name":"a","supportedInterfaces":[{"protocolBinding":"HTTP+JSON","url":"http://port/rest?v=1"},{"url":"http://port"}]}`,
		},
		{
			path: "/.well-known/agent.json", base: "/a",
			card: `{"name":"a","skills":[],"url":"h:2","preferredTransport":"GRPC","additionalInterfaces":[{"url":"http://h/ab"},{"url":"http://h/a/","transport":"JSONRPC"}]}`,
			want: `{"additionalInterfaces":[{"transport":"JSONRPC","url":"http://port/"}],"name":"a","preferredTransport":"JSONRPC","skills":[],"url":"http://port/"}`,
		},
		{
			path: "/", request: `{"jsonrpc":"2.0","id":1,"method":"GetExtendedAgentCard"}`,
			card: `{"id":1,"result":{"name":"a","skills":[],"url":"http://h/rpc"}}`,
			want: `{"id":1,"result":{"name":"a","skills":[],"url":"http://port/rpc"}}`,
		},
		{path: "/v1/card", card: `{"name": "not an agent", "url": "http://h"}`, want: `{"name": "not an agent", "url": "http://h"}`},
		{path: wellKnown, card: "<html>", want: "<html>"},
	} {
		method := map[bool]string{true: "GET", false: "POST"}[c.request == ""]
		res := &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(c.card))}
		err := recognize(method, c.path, c.request).Mend(res, portAt(c.base))
		if got, _ := io.ReadAll(res.Body); err != nil || string(got) != c.want {
			t.Errorf("%s\nbecame %s, %v", c.card, got, err)
		}
	}
}

func TestAMessageIsTheSameWhateverTheOrderOfItsKeys(t *testing.T) {
	const want = `{"message":{"messageId":"m","metadata":{"a":[2,1,{"x":1.0,"y":"\ud800 \"}"}],"b":9007199254740993}}}`
	for _, body := range []string{want, ` {"message": {"metadata": {"b": 9007199254740993, "a": [2, 1, {"y": "\ud800 \"}", "x": 1.0}]},
		"messageId": "m"}}`} {
		if x := recognize("POST", "/message:send", body); string(x.Body) != want {
			t.Errorf("%s became %s", body, x.Body)
		}
	}
}

func TestAVersionErrorIsKnownInEachBinding(t *testing.T) {
	for body, want := range map[string]bool{
		`{"jsonrpc":"2.0","id":1,"error":{"code":-32009}}`:                           true,
		`{"error":{"code":400,"details":[{"reason":"VERSION_NOT_SUPPORTED"}]}}`:      true,
		`{"type":"https://a2a-protocol.org/errors/version-not-supported"}`:           true,
		": ping\r\n\r\ndata: {\"error\":\r\ndata: {\"code\":-32009}}\r\n\r\n":        true,
		": ping\n\ndata: {\"result\":{}}\n\ndata: {\"error\":{\"code\":-32009}}\n\n": false,
		`{"error":{"code":-32603,"message":"VERSION_NOT_SUPPORTED"}}`:                false,
		`{"result":{"error":{"code":-32009}}}`:                                       false,
	} {
		if got := RefusesVersion(bufio.NewReader(strings.NewReader(body)), body[0] == ':'); got != want {
			t.Errorf("%q gave %v", body, got)
		}
	}
}
