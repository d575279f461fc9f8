package node

import "github.com/wilco-p2p/wilco/node/internal/core"

// State is how far a request has come.
type State = core.State

// The values of State.
const (
	StateQueued      = core.StateQueued // not known to have started
	StateRunning     = core.StateRunning
	StateDone        = core.StateDone
	StateFailed      = core.StateFailed
	StateInterrupted = core.StateInterrupted // cut short, until its receiver's operator resolves it
)

// Direction says whose request it is.
type Direction = core.Direction

// The values of Direction.
const (
	Inbound  = core.Inbound  // a peer's request to this node
	Outbound = core.Outbound // a call by this node
	Outboxed = core.Outboxed // a send in this node's outbox
)

// RequestStatus is what is known of one request. Its method Over reports whether the
// request is done, has failed or was interrupted. Its fields are:
//
//	ID              ID
//	Direction       Direction
//	Peer, Op        string // the peer ID of the other side, or the group that was called
//	State           State
//	Since, Deadline time.Time // zero if they are not known
//	Err             *Error    // why it failed, or what a send's last attempt met
//	Asking          bool      // a failed send's peer is still being asked, so Err may change
//	Reply           []byte    // with Meta, the result of a request that is done
//	Meta            map[string]string
type RequestStatus = core.RequestStatus
