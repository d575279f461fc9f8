// Package a2a knows what must change in a request and its answer for the
// Agent2Agent protocol, versions 0.3 and 1.0, to work through a forwarded port.
// It covers the JSON-RPC and HTTP+JSON bindings, and does no I/O of its own.
package a2a

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/text/transform"
)

// Exchange is a request that sends a message, or asks for an agent card.
type Exchange struct {
	// Body is to be sent in place of the request's.
	Body []byte
	// Key is the same for every sending of one message, and empty for a card.
	Key string
	// Streams says that the message asks for a stream of events.
	Streams bool

	// id is the client's JSON-RPC id, and standIn what Body has in its place.
	id, standIn []byte
	// card says that a card is asked for, and inResult that it is a JSON-RPC result.
	card, inResult bool
}

// object keeps its members as they were written, and tells their names' case apart.
type object map[string]json.RawMessage

// objectOf is nil for anything else.
func objectOf(text []byte) (o object) {
	_ = json.Unmarshal(text, &o)
	return o
}

// text is empty unless the member is a string.
func (o object) text(name string) (s string) {
	_ = json.Unmarshal(o[name], &s)
	return s
}

// Recognize returns nil for a request that can pass as it is.
func Recognize(r *http.Request, body []byte) *Exchange {
	at := func(suffixes ...string) bool {
		return slices.ContainsFunc(suffixes, func(s string) bool { return strings.HasSuffix(r.URL.Path, s) })
	}
	switch {
	case r.Method == http.MethodGet && at("/.well-known/agent-card.json", "/.well-known/agent.json", "/extendedAgentCard", "/v1/card"):
		return &Exchange{Body: body, card: true}
	case r.Method != http.MethodPost:
		return nil
	case at("/message:send", "/message:stream"):
		if key := keyOf(objectOf(body)); key != "" {
			return &Exchange{Body: canonical(body), Key: key, Streams: at("/message:stream")}
		}
	case bytes.Contains(body, []byte(`"jsonrpc"`)):
		return recognizeRPC(body)
	}
	return nil
}

func recognizeRPC(body []byte) *Exchange {
	rpc := objectOf(body)
	switch method := rpc.text("method"); method {
	case "GetExtendedAgentCard", "agent/getAuthenticatedExtendedCard":
		return &Exchange{Body: body, card: true, inResult: true}
	case "SendMessage", "SendStreamingMessage", "message/send", "message/stream":
		if key := keyOf(objectOf(rpc["params"])); key != "" {
			x := withoutID(canonical(body), key)
			x.Streams = method == "SendStreamingMessage" || method == "message/stream"
			return x
		}
	}
	return nil
}

// keyOf is empty if a SendMessageRequest has no message ID. Protobuf's JSON
// gives each field two names.
func keyOf(request object) string {
	message := objectOf(request["message"])
	for _, name := range []string{"messageId", "message_id"} {
		if id := message.text(name); id != "" {
			return fmt.Sprintf("a2a-%x", sha256.Sum256([]byte(id)))
		}
	}
	return ""
}

// withoutID puts the key in place of a JSON-RPC id, which is new each time that
// a client sends a message. No other byte changes.
func withoutID(body []byte, key string) *Exchange {
	x := &Exchange{Body: body, Key: key}
	in := json.NewDecoder(bytes.NewReader(body))
	_, _ = in.Token() // the body is known to be an object
	for in.More() {
		var value json.RawMessage
		name, _ := in.Token()
		if in.Decode(&value) != nil {
			break
		}
		// Only a string or a number is an id. The agent must see any other, to refuse it.
		if end := int(in.InputOffset()); name == "id" && strings.ContainsRune(`"-0123456789`, rune(value[0])) {
			x.id, x.standIn = value, []byte(`"`+key+`"`)
			x.Body = slices.Concat(body[:end-len(value)], x.standIn, body[end:])
		}
	}
	return x
}

// Mend makes the agent's answer fit the client's request. The caller closes the
// body that res came with.
func (x *Exchange) Mend(res *http.Response, through Port) error {
	switch {
	case x.standIn != nil:
		res.Header.Del("Content-Length")
		res.Body = io.NopCloser(transform.NewReader(res.Body, &replacer{old: x.standIn, new: x.id}))
	case x.card && res.StatusCode == http.StatusOK:
		return x.mendCard(res, through)
	}
	return nil
}
