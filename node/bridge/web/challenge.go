package web

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/wilco-p2p/wilco/internal/safe"
	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/protocol"
)

// A 401 asks its client to send the same request again with credentials, so it
// must not become the result of a key. It travels in a refusal, which the ledger
// does not record, and the forwarder makes a response of it again.
const (
	// saidUnauthorized begins that refusal's message, which ends in the response.
	saidUnauthorized = "HTTP 401"
	// maxChallenge leaves room for the rest of the message.
	maxChallenge = protocol.MaxMessage - 256
	// challengeWait keeps a caller that is no forwarder from repeating the same credentials.
	challengeWait = time.Minute
)

// challenge is the refusal that stands for res. If that is too long for a
// message it loses its body, and then its headers, with the challenge last.
func challenge(res *http.Response) error {
	body, err := io.ReadAll(io.LimitReader(res.Body, maxChallenge+1))
	text := toText(encodeHead(res).String() + string(body))
	if err != nil || len(text) > maxChallenge {
		res.Header.Del("Content-Encoding")
		res.Header.Set("Content-Length", "0")
		for _, res.Header = range []http.Header{res.Header, {"Www-Authenticate": res.Header["Www-Authenticate"]}, nil} {
			if text = toText(encodeHead(res).String()); len(text) <= maxChallenge {
				break
			}
		}
	}
	return fmt.Errorf("%s: %w%s", saidUnauthorized, node.TryLater(challengeWait), safe.Quote([]byte(text)))
}

func isChallenge(e *node.Error) bool {
	return e.Code == node.ErrBusy && strings.HasPrefix(e.Message, saidUnauthorized)
}

// challengeOf is nil unless err is the refusal that stands for a 401 to req.
func challengeOf(err error, req *http.Request) *http.Response {
	e, ok := errors.AsType[*node.Error](err)
	if !ok || !isChallenge(e) {
		return nil
	}
	_, text, _ := strings.Cut(e.Message, safe.Quote(nil))
	reply, err := fromText(text)
	if err != nil {
		return nil
	}
	res, err := decodeResponse(strings.NewReader(reply), req)
	if err != nil || res.StatusCode != http.StatusUnauthorized {
		return nil
	}
	return res
}
