package conform

import (
	"errors"
	"fmt"
	"sync"

	"github.com/wilco-p2p/wilco/protocol"
)

// A monitor follows a link, and holds every frame from the testee to the rules
// that apply whatever the case.
type monitor struct {
	mu                   sync.Mutex
	ours, theirs         *protocol.Hello
	ourStamp, theirStamp uint64 // the newest
	stampsSent           map[uint64]bool
	questionsSent        map[asking]bool
	rawSent              bool // and so perhaps other questions
}

func stampOf(f *frame) (stamp uint64, ok bool) {
	switch h := f.Header.(type) {
	case *protocol.Hello:
		return h.Stamp, true
	case *protocol.Ping:
		return h.Stamp, true
	case *protocol.Pong:
		return h.Stamp, true
	}
	return 0, false
}

func (m *monitor) sending(f *frame) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stampsSent == nil {
		m.stampsSent, m.questionsSent = map[uint64]bool{}, map[asking]bool{}
	}
	if hello, ok := f.Header.(*protocol.Hello); ok {
		m.ours = hello
	}
	if stamp, ok := stampOf(f); ok {
		m.ourStamp, m.stampsSent[stamp] = stamp, true
	}
	if isQuestion(f.Header.Type()) {
		m.questionsSent[f.asking()] = true
	}
}

func (m *monitor) sendingRaw() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.rawSent = true
}

func (m *monitor) received(f *frame, bulk bool) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := errors.Join(checkStream(f, bulk), m.checkOrder(f, bulk), m.checkContent(f)); err != nil {
		return err
	}
	if hello, ok := f.Header.(*protocol.Hello); ok {
		m.theirs = hello
	}
	if stamp, ok := stampOf(f); ok {
		m.theirStamp = stamp
	}
	return nil
}

func checkStream(f *frame, bulk bool) error {
	t := f.Header.Type()
	switch {
	case bulk && t != protocol.TypeRequest && t != protocol.TypeChunk && t != protocol.TypeResult:
		return fmt.Errorf("L6: %v on a bulk stream", t)
	case !bulk && len(f.Body) > protocol.MaxControlBody:
		return fmt.Errorf("L6: a body of %d bytes on the control stream", len(f.Body))
	}
	return nil
}

func (m *monitor) checkOrder(f *frame, bulk bool) error {
	switch t := f.Header.Type(); {
	case t == protocol.TypeHello:
	case m.theirs == nil && !bulk:
		return fmt.Errorf("L2: %v before its own HELLO", t)
	case m.ours == nil && t != protocol.TypeGoAway:
		return fmt.Errorf("L2: %v before it had the runner's HELLO", t)
	case isQuestion(t) && m.ours.Ledger.IsZero():
		return fmt.Errorf("L5: %v to a process that only calls", t)
	case isAnswer(t) && !m.questionsSent[f.asking()] && !m.rawSent:
		return fmt.Errorf("L8: %v with an ID and asker that no question on this link had", t)
	}
	return nil
}

func (m *monitor) checkContent(f *frame) error {
	switch h := f.Header.(type) {
	case *protocol.Hello:
		if m.theirs != nil && m.theirs.Ledger != h.Ledger {
			return errors.New("L4: the ledger changed on a link")
		}
	case *protocol.Request:
		if !m.stampsSent[h.Stamp] {
			return fmt.Errorf("P5: the stamp %d was not sent on this link", h.Stamp)
		}
	}
	return nil
}

// latest returns the testee's ledger, and each side's newest stamp.
func (m *monitor) latest() (ledger protocol.ID, ourStamp, theirStamp uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.theirs != nil {
		ledger = m.theirs.Ledger
	}
	return ledger, m.ourStamp, m.theirStamp
}
