package node

import (
	"time"

	"github.com/wilco-p2p/wilco/node/internal/outbox"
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
	ID        ID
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

	// outdated is Err as it was stored, with a ran of no that holds only if the
	// peer still has no record of the key.
	outdated *Error
}

// Over reports whether the request is done, has failed or was interrupted.
func (s *RequestStatus) Over() bool { return s.State != StateQueued && s.State != StateRunning }

func (s *RequestStatus) fail(err *Error) {
	if s.State, s.Err = StateFailed, err; err.Code == ErrInterrupted {
		s.State = StateInterrupted
	}
}

// statusOf leaves out the reply.
func (o *courier) statusOf(store *outbox.Store, e *outbox.Entry) RequestStatus {
	s := RequestStatus{
		ID: e.ID, Direction: Outboxed, Peer: e.Peer, Op: e.Op, State: StateQueued,
		Since: store.Wall(e.Created), Deadline: store.Wall(e.Deadline), Meta: e.ReplyMeta,
	}
	switch f := e.Fault; {
	case e.Succeeded():
		s.State = StateDone
	case f != nil:
		s.Asking = e.Queued()
		s.fail(&Error{
			Code: f.Code, Ran: f.Ran, Message: f.Message, Origin: f.Origin,
			Peer: e.Address, Op: e.Op, ID: e.ID, Attempts: e.Attempts,
		})
		if e.Kind == protocol.KindKey && e.Attempts == 0 && !e.AskOnly {
			s.Err.Message += "; this send sent nothing, but an earlier request with its key may have run"
		} else if e.Outdated(store.Now()) {
			s.outdated = new(*s.Err)
			s.Err.Ran = RanUnknown
			s.Err.Message += "; this send started nothing, but a later request with its key may have run"
		}
	default:
		o.mu.Lock()
		defer o.mu.Unlock()
		if f := o.flights[e.Seq]; f != nil && f.state != "" {
			s.State, s.Err = f.state, f.setback
		}
		if s.Err != nil && s.Err.Ran == RanNo && e.Kind == protocol.KindKey {
			s.Err = new(*s.Err)
			s.Err.Ran = RanUnknown // The refusal came before the present wait.
		}
	}
	return s
}
