package core

import (
	"cmp"
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/protocol"
)

// State is how far a request has come.
type State string

// The values of State.
const (
	StateQueued      State = "queued" // not known to have started
	StateRunning     State = "running"
	StateDone        State = "done"
	StateFailed      State = "failed"
	StateInterrupted State = "interrupted" // cut short, until its receiver's operator resolves it
)

// Direction says whose request it is.
type Direction string

// The values of Direction.
const (
	Inbound  Direction = "in"   // a peer's request to this node
	Outbound Direction = "call" // a call by this node
	Outboxed Direction = "send" // a send in this node's outbox
)

// RequestStatus is what is known of one request.
type RequestStatus struct {
	ID        protocol.ID
	Direction Direction
	// Peer is the peer ID of the other side, or the group that was called.
	Peer  string
	Op    string
	State State
	// Since and Deadline are zero if they are not known.
	Since, Deadline time.Time

	// Err is why it failed or was interrupted or, while a send is under way, what
	// its last attempt met.
	Err *Error
	// Asking means that a send has failed with no result, and that the node is
	// still asking its peer. Err may yet change, even to a reply.
	Asking bool
	// Reply and Meta are the result of a request that is done.
	Reply []byte
	Meta  map[string]string
}

// Over reports whether the request is done, has failed or was interrupted.
func (s *RequestStatus) Over() bool { return s.State != StateQueued && s.State != StateRunning }

// Fail makes s the status of a request that ended in err.
func Fail(s *RequestStatus, err *Error) {
	s.State, s.Err = StateFailed, err
	if err.Code == protocol.Interrupted {
		s.State = StateInterrupted
	}
}

// ByUrgency orders requests: first those that need a person, and then the oldest.
func ByUrgency(a, b RequestStatus) int {
	order := []State{StateInterrupted, StateFailed, StateRunning, StateQueued}
	return cmp.Or(cmp.Compare(slices.Index(order, a.State), slices.Index(order, b.State)), a.Since.Compare(b.Since))
}
