package web

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
	"github.com/wilco-p2p/wilco/node/internal/a2a"
)

// Some answers, such as a 401, ask the client to send its request again, and it
// does so under the same key. Yet each answer must be recorded, or a lost link
// would make the service see one request twice. So a key names a series of
// calls, its turns. The first has the key itself, and each later one a key that is
// derived from it. A request takes the first turn that is not spent, and a turn is
// spent once it has recorded such an answer to an earlier request.
//
// All of this state is in the peer's ledger, so every forwarder finds the same
// turn, and the ledger runs each turn once.
const (
	// walkedTurns is how many turns are tried one by one, before skip takes over.
	walkedTurns = 8
	maxTurns    = 1 << 20
	// maxHeld is how much of an answer that asks for a resend is held back until
	// it has been recorded, so that the resend finds it there.
	maxHeld = 256 << 10
	// maxLookups bounds the recorded replies that are being read at once, each of them whole.
	maxLookups = 4
)

// keyedRequest is one request from a client, with a key or a step name.
type keyedRequest struct {
	*Forwarder
	q   gateway.Request
	req *http.Request
	// message says that it sends an A2A message.
	message bool
	// nonce tells its answer from an earlier request's, and line is a hash of its
	// method and target. The reply repeats both.
	nonce, line string
	// firstID is that of the first turn.
	firstID node.ID
}

func newKeyedRequest(f *Forwarder, q gateway.Request, r *http.Request, message bool) *keyedRequest {
	line := sha256.Sum256(encodeRequest(r.Method, r.RequestURI, nil))
	return &keyedRequest{Forwarder: f, q: q, req: r, message: message, nonce: rand.Text(), line: fmt.Sprintf("%x", line[:8])}
}

// response finds the request's turn, and returns its answer.
func (k *keyedRequest) response() (*response, error) {
	redirected := -1 // a turn in which this same request was sent elsewhere
	for turn := 0; turn < maxTurns; turn = k.skip(turn) + 1 {
		res, err := k.call(turn)
		if err == nil {
			if !k.answeredAnother(res) {
				return res, nil
			}
			res.Close()
			k.firstID = cmp.Or(k.firstID, res.info.ID)
			if redirects(res.Response) {
				redirected = turn
			}
			continue
		}
		conflict, ok := errors.AsType[*node.Error](err)
		if !ok || conflict.Code != node.ErrConflict {
			return nil, err
		}
		k.firstID = cmp.Or(k.firstID, conflict.ID)
		switch spent, err := k.spent(node.Query{ID: conflict.ID}); {
		case err != nil:
			return nil, err
		case spent:
		case redirected >= 0:
			// The client is starting over, and will be led to the answer that it missed.
			return k.call(redirected)
		default:
			return nil, conflict
		}
	}
	return nil, k.q.Unsent(refused(node.ErrConflict, fmt.Sprintf("this key has been sent %d times; use a new one", maxTurns)))
}

func (k *keyedRequest) call(turn int) (*response, error) {
	q := k.q
	q.Meta = maps.Clone(q.Meta)
	q.Meta[metaKeyOf(headerEcho)] = k.nonce + " " + k.line
	if turn > 0 {
		q.Meta[metaKeyOf(headerFirstID)] = k.firstID.String()
		if q.Step != "" {
			q.Step = k.nameOf(turn)
		} else {
			q.Key = k.nameOf(turn)
		}
	}
	res, err := begin(k.Caller, q, k.req).response()
	if e, ok := errors.AsType[*node.Error](err); ok && turn > 0 && e.Ran == node.RanNo {
		e.Ran = node.RanUnknown // an earlier turn reached the service
	}
	return res, err
}

// nameOf gives reads turns of their own, so that the GET which follows a redirect
// does not take the turn of a POST that is yet to be resent.
func (k *keyedRequest) nameOf(turn int) string {
	series := "write"
	if reads(k.req.Method) {
		series = "read"
	}
	return fmt.Sprintf("wilco.http/%v/%s/%d", k.firstID, series, turn)
}

// answeredAnother reports whether res asks for a resend, and had been recorded
// for another request before this one came. A request that arrived while the
// other was running is its duplicate, and shares its answer.
func (k *keyedRequest) answeredAnother(res *response) bool {
	nonce, _, _ := strings.Cut(res.echo, " ")
	another := nonce != k.nonce
	asks := k.asksResend(res.Response, res.echo, res.idle) || another && k.refusesVersion(res.Response, res.echo)
	if !asks {
		if redirects(res.Response) {
			res.hold(maxHeld) // the request that follows it must find it recorded
		}
		return false
	}
	if !res.hold(maxHeld) {
		return another && res.echo != ""
	}
	return another && res.info.Replayed && !res.waited && res.info.Degraded == nil
}

func redirects(res *http.Response) bool { return res.StatusCode/100 == 3 }

// spent looks at a turn without taking it. What it sees may be another user's,
// and goes to no client.
func (k *keyedRequest) spent(turn node.Query) (bool, error) {
	ctx := k.req.Context()
	select {
	case k.lookupSlots() <- struct{}{}:
		defer func() { <-k.lookupSlots() }()
	case <-ctx.Done():
		return false, k.q.Unsent(refused(codeOfEnded(ctx), context.Cause(ctx).Error()))
	}
	turn.Peer, turn.Op = k.Peer, k.Op
	status, err := k.Caller.Result(ctx, turn)
	if errors.Is(err, node.ErrUnreachable) || errors.Is(err, node.ErrBusy) || errors.Is(err, node.ErrDeadline) {
		return false, k.q.Unsent(err)
	}
	if err != nil || status.State != node.StateDone {
		return false, nil
	}
	res, err := decodeResponse(bytes.NewReader(status.Bytes()), nil) //nolint:bodyclose // it is in memory
	if err != nil {
		return false, nil
	}
	echo := res.Header.Get(headerEcho)
	return k.asksResend(res, echo, didNothing(res)) || k.refusesVersion(res, echo), nil
}

// skip returns the last spent turn, given one that is. Its strides double and
// then halve, so a client that has resent a thousand times costs twenty lookups.
func (k *keyedRequest) skip(turn int) int {
	if turn < walkedTurns || k.q.Step != "" { // a step cannot be looked up by its name
		return turn
	}
	for stride, growing := 1, true; stride > 0 && turn < maxTurns; {
		spent, _ := k.spent(node.Query{Key: k.nameOf(turn + stride)}) // the next call meets the same error
		if spent {
			turn += stride
		}
		if growing = growing && spent; growing {
			stride *= 2
		} else {
			stride /= 2
		}
	}
	return turn
}

// asksResend reports whether res, which came with echo, lets this request go on
// to the service. idle is the service's word that it did nothing.
func (k *keyedRequest) asksResend(res *http.Response, echo string, idle bool) bool {
	if echo == "" {
		// Its replay may be this request's own, after a lost link. Only a 401 is safe to repeat then.
		return res.StatusCode == http.StatusUnauthorized
	}
	switch res.StatusCode {
	case http.StatusUnauthorized, http.StatusTooManyRequests,
		http.StatusMovedPermanently, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		return true
	case http.StatusFound, http.StatusSeeOther:
		// These often mean that the work is done. They ask for another request, and not for the same.
		return idle || reads(k.req.Method) || !strings.HasSuffix(echo, " "+k.line)
	case http.StatusForbidden, http.StatusServiceUnavailable:
		return idle || k.message
	}
	return idle
}

// refusesVersion reads no further than a stream's first event, and leaves the body whole.
func (k *keyedRequest) refusesVersion(res *http.Response, echo string) bool {
	if !k.message || echo == "" {
		return false
	}
	var seen bytes.Buffer
	start := bufio.NewReader(io.TeeReader(io.LimitReader(res.Body, maxWhole), &seen))
	refuses := a2a.RefusesVersion(start, streamsEvents(res))
	unread(res, seen.Bytes(), res.Body)
	return refuses
}

// lookupSlots is a semaphore of maxLookups.
func (f *Forwarder) lookupSlots() chan struct{} {
	f.once.Do(func() { f.lookups = make(chan struct{}, maxLookups) })
	return f.lookups
}
