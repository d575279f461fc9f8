package web

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"

	"golang.org/x/text/encoding/charmap"

	"github.com/wilco-p2p/wilco/protocol"
)

const (
	// metaForwarded marks a call that stands for a whole HTTP request.
	metaForwarded = protocol.ReservedPrefix + "http"
	// metaKeyed marks one whose client may send it again under the same ID.
	metaKeyed = metaForwarded + ".keyed"
	// metaHeader begins the metadata key of each request header.
	metaHeader = "http."
	// headerBase tells a Forwarder the path under which the service's own URLs lie.
	headerBase = "Wilco-Base"
	// saidTooMany begins the message of a refusal that passes on a 429.
	saidTooMany = "HTTP 429"

	// maxHead bounds a response's status line and headers.
	maxHead = 256 << 10
	// maxWhole is the longest body that is passed on in one piece with its head.
	maxWhole = 60 << 10
)

// encodeRequest puts in the body what a key's fingerprint must cover. Headers
// stay out of it, because they differ from one resend to the next.
func encodeRequest(method, target string, body []byte) []byte {
	return append([]byte(method+" "+target+"\n"), body...)
}

func decodeRequest(call []byte) (method, target string, body []byte, err error) {
	line, body, ended := bytes.Cut(call, []byte("\n"))
	if ended && len(line) <= maxHead {
		if method, target, ok := strings.Cut(string(line), " "); ok && method != "" {
			return method, target, body, nil
		}
	}
	return "", "", nil, errors.New("the body does not begin with a line of METHOD and TARGET")
}

// toText takes each byte for a character, since metadata and messages are text
// and HTTP need not be.
func toText(raw string) string {
	text, _ := charmap.ISO8859_1.NewDecoder().String(raw) // every byte is one
	return text
}

func fromText(text string) (string, error) { return charmap.ISO8859_1.NewEncoder().String(text) }

func encodeHeader(h http.Header) map[string]string {
	meta := map[string]string{metaForwarded: "1"}
	for name, values := range h {
		meta[metaHeader+strings.ToLower(name)] = toText(strings.Join(values, "\n"))
	}
	return meta
}

func decodeHeader(meta map[string]string) (http.Header, error) {
	h := http.Header{}
	for key, text := range meta {
		name, ok := strings.CutPrefix(key, metaHeader)
		if !ok {
			continue
		}
		values, err := fromText(text)
		if err != nil {
			return nil, fmt.Errorf("the header %q has a character above U+00FF", name)
		}
		for value := range strings.SplitSeq(values, "\n") {
			h.Add(name, value)
		}
	}
	return h, checkHeader(h)
}

func encodeHead(res *http.Response) *bytes.Buffer {
	head := bytes.NewBuffer(fmt.Appendf(nil, "HTTP/1.1 %03d \r\n", res.StatusCode))
	_ = res.Header.Write(head) // a Buffer takes everything
	head.WriteString("\r\n")
	return head
}

// decodeResponse reads the head of the answer to req, and leaves the body to come.
func decodeResponse(reply io.Reader, req *http.Request) (*http.Response, error) {
	limited := &io.LimitedReader{R: reply, N: 2 * maxHead}
	res, err := http.ReadResponse(bufio.NewReader(limited), req)
	if err != nil {
		return nil, err
	}
	if res.StatusCode < http.StatusOK {
		return nil, fmt.Errorf("its status is %d", res.StatusCode)
	}
	limited.N = math.MaxInt64
	return res, nil
}

// whole reports whether to wait for all of a body before passing any of it on.
func whole(res *http.Response) bool {
	return res.Body == http.NoBody || res.ContentLength >= 0 && res.ContentLength <= maxWhole &&
		!strings.HasPrefix(strings.ToLower(res.Header.Get("Content-Type")), "text/event-stream")
}
