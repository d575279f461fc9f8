package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/protocol"
)

// ErrNotServing is Dial's error when no node is serving from the directory.
var ErrNotServing = errors.New("no node is serving from this directory")

// Client uses a node through its API. Its errors are all *node.Error.
type Client struct {
	transport *http.Transport
	stop      func()        // the server of a client from Gateway.Client
	quota     *policy.Quota // of ReadRequest
}

// Dial returns a client of the node that is serving from dir.
func Dial(ctx context.Context, dir string) (*Client, error) {
	conn, err := dialSocket(ctx, dir)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("only its owner may use the node in %s: %w", dir, err)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", dir, ErrNotServing)
	}
	conn.Close()
	return newClient(func(ctx context.Context) (net.Conn, error) { return dialSocket(ctx, dir) }, func() {}), nil
}

func newClient(dial func(context.Context) (net.Conn, error), stop func()) *Client {
	quota := policy.NewQuota(protocol.DefaultPeerBytes, protocol.DefaultNodeBytes)
	return &Client{stop: stop, quota: quota, transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			conn, err := dial(ctx)
			if err != nil {
				return nil, refused(node.ErrClosed, "the local node has stopped: %v", err)
			}
			return conn, nil
		},
		DisableCompression:  true,
		MaxIdleConnsPerHost: 256,
	}}
}

// Close frees the client's connections.
func (c *Client) Close() {
	c.transport.CloseIdleConnections()
	c.quota.Close()
	c.stop()
}

// pathOf joins segments under /v1, escaping whatever is in them.
func pathOf(segments ...string) string {
	path := "/v1"
	for _, s := range segments {
		path += "/" + strings.ReplaceAll(url.PathEscape(s), ".", "%2E")
	}
	return path
}

// do returns a successful response, whose body the caller closes.
func (c *Client) do(ctx context.Context, method, path string, header http.Header, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://wilco"+path, bytes.NewReader(body))
	if err != nil {
		return nil, refused(node.ErrBadRequest, "%v", err)
	}
	if header != nil {
		req.Header = header
	}
	res, err := c.transport.RoundTrip(req)
	if err != nil {
		return nil, lost(ctx, err)
	}
	if res.StatusCode < http.StatusMultipleChoices {
		return res, nil
	}
	defer res.Body.Close()
	if res.Header.Get("Content-Type") != problemType {
		return nil, &node.Error{Code: node.ErrProtocol, Ran: node.RanUnknown, Message: "the local node answered " + res.Status}
	}
	var p Problem
	if err := readJSON(res, &p); err != nil {
		return nil, err
	}
	return nil, p.Err()
}

// exchange sends in and reads out, as JSON. Either may be nil.
func (c *Client) exchange(ctx context.Context, method, path string, in, out any) error {
	var body []byte
	if in != nil {
		var err error
		if body, err = json.Marshal(in); err != nil {
			return refused(node.ErrBadRequest, "%v", err)
		}
	}
	res, err := c.do(ctx, method, path, nil, body)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	if out == nil {
		return nil
	}
	return readJSON(res, out)
}

func readJSON(res *http.Response, v any) error {
	text, err := io.ReadAll(res.Body)
	if err == nil {
		err = json.Unmarshal(text, v)
	}
	if err != nil {
		return lost(res.Request.Context(), err)
	}
	return nil
}

// lost is the error of an exchange that broke off. Only a failed dial is known
// to have sent nothing.
func lost(ctx context.Context, err error) *node.Error {
	if e, ok := errors.AsType[*node.Error](err); ok {
		return e
	}
	e := &node.Error{Code: node.ErrClosed, Ran: node.RanUnknown, Message: "the local node stopped before it had answered: " + err.Error()}
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		e.Code, e.Message = node.ErrDeadline, "time ran out before the local node had answered"
	case ctx.Err() != nil:
		e.Code, e.Message = node.ErrCancelled, context.Cause(ctx).Error()
	}
	return e
}
