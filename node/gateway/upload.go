package gateway

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/node/internal/receiver"
	"github.com/wilco-p2p/wilco/protocol"
)

const (
	// requestCost is what a request counts for beside its body.
	requestCost = 4 << 10
	// firstRead is how much of a body of unknown length is read before room is
	// taken for the longest that it could be.
	firstRead = protocol.MaxSmallBody - requestCost
)

// ReadRequest reads a call to op on peer from r's headers and body. It leaves
// the body unread until the node has room for it, and fails with node.ErrBusy if
// that takes the request's whole timeout. The caller must Release the request.
func (g *Gateway) ReadRequest(w http.ResponseWriter, r *http.Request, peer, op string, maxBody int) (*Request, error) {
	q := &Request{Peer: peer, Op: op}
	if err := q.readHeader(r); err != nil {
		return nil, err
	}
	ctx, end, err := g.contextFor(q)
	if err != nil {
		return nil, err
	}
	defer end(nil)
	return q.upload(w, r, g.node.Reserve(ctx), maxBody)
}

// ReadRequest is Gateway.ReadRequest for a process that passes requests on to
// its node. That process holds no more than a node's default limits allow.
func (c *Client) ReadRequest(w http.ResponseWriter, r *http.Request, peer, op string, maxBody int) (*Request, error) {
	q := &Request{Peer: peer, Op: op}
	if err := q.readHeader(r); err != nil {
		return nil, err
	}
	return q.upload(w, r, c.quota.Reserve(receiver.HopsLeft(q.Context)), maxBody)
}

// Release gives back the room that ReadRequest took for q and for its reply.
// Call it once the reply has been passed on.
func (q *Request) Release() {
	if q.reserved != nil {
		q.reserved.Release()
	}
}

// upload returns q with r's body, which it holds under reserved.
func (q *Request) upload(w http.ResponseWriter, r *http.Request, reserved *policy.Reservation, limit int) (*Request, error) {
	q.reserved = reserved
	var err error = &http.MaxBytesError{Limit: int64(limit)}
	if r.ContentLength <= int64(limit) {
		watch := stallWatch{reserved, http.NewResponseController(w).SetReadDeadline}
		body := &stallReader{http.MaxBytesReader(w, r.Body, int64(limit)), watch}
		q.Body, err = q.readBody(r.Context(), body, int(r.ContentLength), limit)
	}
	if err == nil {
		return q, nil
	}
	q.Release()
	return nil, q.Unsent(unreadable(err, limit))
}

// unreadable is the error of a request whose body could not be read.
func unreadable(err error, limit int) error {
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return refused(node.ErrTooLarge, "the body is over the limit of %d bytes", limit)
	}
	if _, ours := errors.AsType[*node.Error](err); ours {
		return err
	}
	return refused(node.ErrBadRequest, "the body cannot be read: %v", err)
}

// readBody takes all the room that a body can need in one step, because uploads
// that each had a part of theirs could wait for each other. length is negative
// if it is unknown.
func (q *Request) readBody(ctx context.Context, r io.Reader, length, limit int) ([]byte, error) {
	var body bytes.Buffer
	most := length
	if length < 0 {
		if _, err := body.ReadFrom(io.LimitReader(r, firstRead)); err != nil {
			return nil, err
		}
		if most = limit; body.Len() < firstRead {
			most = body.Len()
		}
	}
	if err := q.awaitRoom(ctx, requestCost+most); err != nil {
		return nil, err
	}
	if length >= 0 {
		data := make([]byte, length)
		_, err := io.ReadFull(r, data)
		return data, err
	}
	data, err := io.ReadAll(io.MultiReader(&body, r))
	q.reserved.Request.Shrink(requestCost + len(data))
	return data, err
}

// awaitRoom takes the wait out of the request's timeout.
func (q *Request) awaitRoom(ctx context.Context, size int) error {
	if q.reserved.Request.TryGrow(size) {
		return nil
	}
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(q.Timeout, protocol.DefaultTimeout))
	defer cancel()
	if q.reserved.Request.Grow(ctx, size) != nil {
		busy := refused(node.ErrBusy, "after %v the local node still had no room for a request of %d bytes; "+
			"make fewer large calls at once, or raise peer_bytes", time.Since(began).Round(time.Millisecond), size-requestCost)
		busy.RetryAfter = time.Second
		return busy
	}
	if q.Timeout > 0 {
		q.Timeout = max(q.Timeout-time.Since(began), time.Millisecond)
	}
	return nil
}
