package fsm

import (
	"time"

	"github.com/wilco-p2p/wilco/protocol"
)

// EventKind says what has happened.
type EventKind uint8

// The kinds of Event, each with the fields that it carries.
const (
	// Started begins the call: NoDeadline.
	Started EventKind = iota
	// Linked answers Connect: Peer, Hello, NewLink, BodySize.
	Linked
	// Prepared answers Prepare: Foreign and, if an attempt is open, Age and Timeout.
	Prepared
	// Sent answers Send: for an ATTACH, Next.
	Sent
	// Failed answers Connect, Prepare or Send: Fault, NoAddress.
	Failed
	// Accepted is an ACCEPTED or a chunk: Running, Result, Listening. A Response follows.
	Accepted
	// Response is all else that has arrived since the last one, which may be nothing:
	// Run, Read, Result, Body, Broken, Lost, Overdue, Superseded.
	Response
	// Assessed answers Assess: Left, Random, Failover.
	Assessed
	// Charged answers Charge: Granted.
	Charged
	// BackedOff means that the wait of a BackOff is over.
	BackedOff
	// Aborted ends the call for a reason of this node's, such as its deadline: Fault.
	Aborted
	// Abandoned follows End if the application's call has failed: KeepRunning,
	// RunsAgain, Listening.
	Abandoned
	// CancelEnded answers StartCancel, if its call has ended within a moment: Cleanup, Left, Run.
	CancelEnded
	// Recovered comes before Started if an earlier run has sent this step: Earlier.
	Recovered
	// Replayed ends a step with the result that an earlier run recorded: Result, Body.
	Replayed
)

// Event is something that happened to a call.
type Event struct {
	Kind EventKind

	// NoDeadline means that the application set none.
	NoDeadline bool
	// NewLink means that the call was not yet listening on this link.
	NewLink bool
	// Foreign means that another identity may have sent this step (spec H8).
	Foreign bool
	// NoAddress means that the peer cannot be dialled, and cannot dial this node.
	NoAddress bool
	// Running means that the handler has started.
	Running bool
	// Listening means that the call still has a link on which answers reach it.
	Listening bool
	// Superseded means that the call's link is relayed, and there is now a direct one.
	Superseded bool
	// Failover means that another member of the group is ready to be asked.
	Failover bool
	// Granted means that the retry budget has paid for a retry.
	Granted bool
	// KeepRunning means that the application wants the remote work to go on.
	KeepRunning bool
	// RunsAgain means that the handler which made the call was stopped, and may be run again.
	RunsAgain bool

	Peer     string
	Hello    *protocol.Hello
	BodySize int
	// Age is the time since the call began, by the wall clock. Timeout is all the
	// time that it was given, and Left what remains of that.
	Age, Timeout, Left time.Duration
	// Random is drawn from [0, 1).
	Random float64

	// Run is the run whose chunks are arriving, and Read how many of them the
	// application has had. Next is the chunk from which an ATTACH asked.
	Run        uint32
	Read, Next uint64
	Result     *protocol.Result
	Body       []byte

	Fault *protocol.Fault
	// Broken says why the chunks cannot make a reply, and Lost why the link has
	// closed. Overdue is set if the attempt timeout has passed on a link that is
	// neither in doubt nor busy with large bodies.
	Broken, Lost, Overdue *protocol.Fault

	Earlier *Attempts
	// Cleanup is the machine that carried the CANCEL.
	Cleanup *Machine
}

// Verb says what the driver must do.
type Verb uint8

// The values of Verb, each with the fields of Action that go with it.
const (
	// Wait for a response, and for the end of any backoff: Announce, StopBackoff, Rearm.
	Wait Verb = iota
	// Connect to the peer, or to the best member of its group.
	Connect
	// SetTimeout gives a call with no deadline its Timeout. Started follows again.
	SetTimeout
	// Prepare to send: listen on the link and, if Record is set, write down that a
	// REQUEST is about to leave.
	Prepare
	// Send a Frame: Ledger, Attempt, Elsewhere, NoTime, Doublings.
	Send
	// Assess a retry after Fault: read the clock, draw a number, and look at the group.
	Assess
	// Charge the peer's retry budget for a retry after Fault.
	Charge
	// BackOff after Fault, while still listening: Delay, WakeOnLink, Paid, Ran.
	BackOff
	// StartCancel delivers a CANCEL, by way of a call of its own.
	StartCancel
	// End the call. Machine.Outcome says how.
	End
)

// Action is what the driver must do next.
type Action struct {
	Do Verb
	// Discard and Leave come first, with any verb. Discard drops the chunks of a run
	// that is lost, and Leave stops listening on a link that has closed.
	Discard, Leave bool

	// Announce means that the application has yet to be told that the call is queued or running.
	Announce bool
	// StopBackoff ends a backoff, with no retry.
	StopBackoff bool
	// Rearm starts the attempt timeout afresh.
	Rearm bool

	Record    bool
	Frame     protocol.Type
	Ledger    protocol.ID
	Attempt   uint64
	Elsewhere bool
	// NoTime means that the frame must say that no time remains.
	NoTime bool
	// Doublings is how many times the link's attempt timeout is doubled (spec C4).
	Doublings int

	// WakeOnLink ends the backoff as soon as the peer connects.
	WakeOnLink bool
	// Paid means that the budget was charged, and is owed a refund if no retry follows.
	Paid  bool
	Fault *protocol.Fault
	// Ran is what could be said at the moment of Fault.
	Ran            protocol.Ran
	Delay, Timeout time.Duration
}
