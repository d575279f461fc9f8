package gateway

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"

	"github.com/wilco-p2p/wilco/node"
)

const problemType = "application/problem+json"

// Problem is a node.Error as RFC 9457 has it.
type Problem struct {
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`

	Code node.Code `json:"code"`
	Ran  node.Ran  `json:"ran"`

	Peer       string       `json:"peer,omitempty"`
	Op         string       `json:"op,omitempty"`
	ID         node.ID      `json:"id,omitzero"`
	Attempts   int          `json:"attempts,omitempty"`
	RetryAfter Millis       `json:"retry_after_ms,omitempty"`
	Origin     *node.Origin `json:"origin,omitempty"`
}

// ProblemOf describes err. One that is no *node.Error is the node's own failure.
func ProblemOf(err error) *Problem {
	e, ok := errors.AsType[*node.Error](err)
	status := http.StatusInternalServerError
	if ok {
		status = statusOf(e)
	} else {
		e = &node.Error{Code: node.ErrFailed, Ran: node.RanUnknown, Message: err.Error()}
	}
	return &Problem{
		Type: "urn:wilco:error:" + string(e.Code), Title: string(e.Code), Status: status, Detail: e.Message,
		Code: e.Code, Ran: e.Ran, Peer: e.Peer, Op: e.Op, ID: e.ID, Attempts: e.Attempts,
		RetryAfter: ToMillis(e.RetryAfter), Origin: e.Origin,
	}
}

// Err is the error that p describes.
func (p *Problem) Err() *node.Error {
	return &node.Error{
		Code: p.Code, Ran: cmp.Or(p.Ran, node.RanUnknown), Message: p.Detail, Peer: p.Peer, Op: p.Op, ID: p.ID,
		Attempts: p.Attempts, RetryAfter: p.RetryAfter.Duration(), Origin: p.Origin,
	}
}

// statusCancelled is nginx's and gRPC's status for a cancelled request.
const statusCancelled = 499

// statusOf gives 429 and 503, which HTTP clients retry by themselves, only to
// what is known not to have run.
func statusOf(e *node.Error) int {
	switch e.Code {
	case node.ErrBadRequest:
		return http.StatusBadRequest
	case node.ErrDenied:
		return http.StatusForbidden
	case node.ErrUnknownOp, node.ErrNotFound:
		return http.StatusNotFound
	case node.ErrConflict:
		return http.StatusConflict
	case node.ErrGone:
		return http.StatusGone
	case node.ErrCancelled:
		return statusCancelled
	case node.ErrDeadline:
		return http.StatusGatewayTimeout
	case node.ErrHopLimit, node.ErrDeadlock:
		return http.StatusLoopDetected
	case node.ErrTooLarge:
		if e.Ran != node.RanYes {
			return http.StatusRequestEntityTooLarge
		}
	case node.ErrBusy:
		if e.Ran == node.RanNo {
			return http.StatusTooManyRequests
		}
	case node.ErrDraining, node.ErrUnreachable, node.ErrStale, node.ErrCircuitOpen, node.ErrClosed:
		if e.Ran == node.RanNo {
			return http.StatusServiceUnavailable
		}
	}
	return http.StatusBadGateway
}

// ServeHTTP answers with p.
func (p *Problem) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	if p.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(p.RetryAfter.Duration().Seconds()))))
	}
	w.Header().Set("Content-Type", problemType)
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(p) // fails only if the client has left
}

// refused is the error of a request that the gateway itself turns away.
func refused(code node.Code, format string, args ...any) *node.Error {
	return &node.Error{Code: code, Ran: node.RanNo, Message: fmt.Sprintf(format, args...)}
}

// turnAway answers a request that has not been read, with a status of its own.
func turnAway(w http.ResponseWriter, r *http.Request, status int, code node.Code, format string, args ...any) {
	p := ProblemOf(Unread(r, refused(code, format, args...)))
	p.Status = status
	p.ServeHTTP(w, r)
}
