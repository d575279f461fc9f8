package outbox

import (
	"testing"

	"github.com/wilco-p2p/wilco/node/internal/caller/fsm"
	"github.com/wilco-p2p/wilco/protocol"
)

func TestTheCancelOfALateSendIsKnownWithoutItsReason(t *testing.T) {
	timedOut := &protocol.Fault{Code: protocol.Deadline, Ran: protocol.RanUnknown}
	for name, c := range map[string]struct {
		entry      Entry
		late, want bool
		reason     string
	}{
		"this round sent it":             {entry: Entry{Fault: timedOut}, late: true, reason: "reworded by the peer", want: true},
		"an earlier round sent it":       {entry: Entry{Fault: timedOut}, reason: "reworded by the peer", want: true},
		"the application cancelled":      {entry: Entry{Fault: timedOut, Cancel: "stop"}, reason: reasonLate},
		"it was cancelled while in time": {reason: reasonLate},
	} {
		c.entry.Kind = protocol.KindSend
		end := ending{Outcome: fsm.Outcome{Fault: protocol.Faultf(protocol.Cancelled, protocol.RanNo, "%s", c.reason)}, late: c.late}
		if got := end.cancelledForLateness(&c.entry); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
