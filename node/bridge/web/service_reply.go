package web

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/wilco-p2p/wilco/internal/safe"
	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/protocol"
)

// maxExcerpt is how much of an error's body goes into its message.
const maxExcerpt = 1 << 10

// adapt makes res fit for a forwarded port.
func (s *Service) adapt(req *request, res *http.Response) {
	idle := didNothing(res)
	scrub(res.Header, ours)
	references{base: s.base, from: req.path(), port: req.port}.rewrite(req.method, res)
	if idle {
		res.Header.Set(headerRan, "no")
	}
	if req.echo != "" {
		res.Header.Set(headerEcho, req.echo)
	}
	if s.base.prefix != "" {
		res.Header.Set(headerBase, s.base.prefix)
		res.Header.Set(headerRoot, s.base.root)
	}
}

// relay returns head and a short body as the reply. Any other it streams, each
// piece as it arrives.
func relay(call *node.Request, head *bytes.Buffer, res *http.Response) ([]byte, error) {
	if whole(res) {
		head.Grow(int(min(max(res.ContentLength, 0), maxWhole)) + bytes.MinRead)
		_, err := head.ReadFrom(res.Body)
		return head.Bytes(), err
	}
	_, err := io.Copy(call, io.MultiReader(head, res.Body))
	return nil, err
}

// errorOf is the error of a plain call that got anything but 2xx.
func errorOf(res *http.Response) error {
	err := fmt.Errorf("the service answered HTTP %d%s", res.StatusCode, excerpt(res))
	switch {
	case didNothing(res):
		return fmt.Errorf("%w: %w", err, node.TryLater(waitOf(res)))
	case res.StatusCode == http.StatusTooManyRequests, res.StatusCode == http.StatusServiceUnavailable:
		return node.Overloaded(err, waitOf(res))
	case res.StatusCode/100 == 4:
		return node.BadRequest(err)
	}
	return err
}

func excerpt(res *http.Response) string {
	text, _ := io.ReadAll(io.LimitReader(res.Body, maxExcerpt)) // the status says enough
	if text = bytes.TrimSpace(text); len(text) == 0 {
		return ""
	}
	return safe.Quote(text)
}

// waitOf reads Retry-After, which is seconds or a date.
func waitOf(res *http.Response) time.Duration {
	text, wait := res.Header.Get("Retry-After"), time.Duration(0)
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		wait = time.Duration(seconds) * time.Second
	} else if date, err := http.ParseTime(text); err == nil {
		wait = time.Until(date)
	}
	return min(max(wait, retryAfter), protocol.MaxTimeout)
}
