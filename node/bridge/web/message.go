package web

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"net/http"
	"strings"

	"golang.org/x/text/encoding/charmap"

	"github.com/wilco-p2p/wilco/protocol"
)

const (
	// metaForwarded marks a call that stands for a whole HTTP request.
	metaForwarded = protocol.MetaHTTP
	// metaHeader begins the metadata key of each request header.
	metaHeader = "http."

	// A Forwarder tells a Service these, as request headers.
	headerPort    = "Wilco-Port"     // the origin by which its client knows it
	headerEcho    = "Wilco-Echo"     // anything, to be repeated in the reply
	headerFirstID = "Wilco-First-Id" // the request of which this one is a resend
	// A Service tells a Forwarder these.
	headerBase = "Wilco-Base" // the path of its URL, with no slash at the end
	headerRoot = "Wilco-Root" // that path as its operator wrote it

	// headerRan is how a service says that it did nothing.
	headerRan = "Wilco-Ran"
	// headerMeta holds a call's own metadata, as in the local API.
	headerMeta = "Wilco-Meta"

	eventStream = "text/event-stream"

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

// toText takes each byte for a character, since metadata is text and HTTP need not be.
func toText(raw string) string {
	text, _ := charmap.ISO8859_1.NewDecoder().String(raw) // every byte is one
	return text
}

func fromText(text string) (string, error) { return charmap.ISO8859_1.NewEncoder().String(text) }

// ownMeta is the metadata that is neither a header nor reserved.
func ownMeta(meta map[string]string) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for key, value := range meta {
			if !strings.HasPrefix(key, metaHeader) && !strings.HasPrefix(key, protocol.ReservedPrefix) && !yield(key, value) {
				return
			}
		}
	}
}

func metaKeyOf(header string) string { return metaHeader + strings.ToLower(header) }

func encodeHeader(h http.Header) map[string]string {
	meta := map[string]string{metaForwarded: "1"}
	for name, values := range h {
		meta[metaKeyOf(name)] = toText(strings.Join(values, "\n"))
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
	return res.Body == http.NoBody || res.ContentLength >= 0 && res.ContentLength <= maxWhole && !streamsEvents(res)
}

func streamsEvents(res *http.Response) bool {
	return strings.HasPrefix(strings.ToLower(res.Header.Get("Content-Type")), eventStream)
}

// didNothing reports whether the service said so. No status proves it: a program
// may do half of its work, and then pass on another's 429.
func didNothing(res *http.Response) bool {
	return res.StatusCode >= http.StatusMultipleChoices && strings.EqualFold(res.Header.Get(headerRan), "no")
}

// reads reports whether a method asks for no change (RFC 9110, 9.2.1).
func reads(method string) bool {
	return method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions
}

// readAhead reads the start of a body: all of it, if that is no more than limit.
// rest gives what is left, and any error.
func readAhead(body io.Reader, limit int) (start []byte, rest io.Reader, complete bool) {
	start, err := io.ReadAll(io.LimitReader(body, int64(limit)+1))
	if err == nil && len(start) > limit {
		return start, body, false
	}
	return start, endedReader{cmp.Or(err, io.EOF)}, err == nil
}

type endedReader struct{ err error }

func (r endedReader) Read([]byte) (int, error) { return 0, r.err }

// unread puts start, which was read from the body of res, back in front of the rest.
func unread(res *http.Response, start []byte, rest io.Reader) {
	res.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), rest), res.Body}
}
