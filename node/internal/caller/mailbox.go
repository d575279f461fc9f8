package caller

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/caller/fsm"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// mailbox is where a link's readers leave a call's responses. They never wait for
// the call, so a slow application stalls only itself.
type mailbox struct {
	wake chan struct{} // holds one signal
	// room is the most that unread chunks may cost.
	room int
	// readers counts the link's readers that have found this mailbox, and not yet left it.
	readers atomic.Int32
	// told is the latest ACCEPTED. Unlike a chunk, it shows that the run is not over.
	told atomic.Pointer[protocol.Accepted]

	mu       sync.Mutex
	from     *Session
	arrivals arrivals
	due      time.Time // when the attempt times out; zero once anything answers it
	chunks   reorder
	metered  *meter // nil unless the call is a local client's
}

// arrivals are what has come since the call last looked.
type arrivals struct {
	accepted, running bool
	chunks            [][]byte
	run               uint32
	result            *protocol.Result
	body              []byte
	// broken says why the chunks cannot make a reply.
	broken  *protocol.Fault
	lost    error
	overdue bool
	// superseded means that there is now a direct link, and the call's is relayed.
	superseded bool
}

// update changes the arrivals under the lock, and wakes the call.
func (m *mailbox) update(change func(*arrivals)) {
	m.mu.Lock()
	change(&m.arrivals)
	m.due = time.Time{}
	m.mu.Unlock()
	m.ring()
}

func (m *mailbox) ring() {
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

func (m *mailbox) onLost(err error) { m.update(func(n *arrivals) { n.lost = err }) }

func (m *mailbox) onAccepted(f *protocol.Accepted) {
	m.told.Store(f)
	m.update(func(n *arrivals) { n.accepted, n.running = true, n.running || f.Running })
}

func (m *mailbox) state() core.State {
	if f := m.told.Load(); f != nil && f.Running {
		return core.StateRunning
	}
	return core.StateQueued
}

// read takes in a body, which may be slow, or reports that it was skipped for
// lack of room. Either way its header has answered the attempt.
func (m *mailbox) read(to asker, body *transport.Body, cost int, result *protocol.Result) (b []byte, ok bool, err error) {
	ok = m.admit(to, cost, result)
	if !ok || body.Len() > protocol.MaxControlBody {
		m.update(func(n *arrivals) { n.accepted, n.running = true, true })
	}
	if !ok {
		return nil, false, nil
	}
	if b, err = body.Read(); err != nil {
		m.update(func(*arrivals) { m.metered.refund(cost) })
	}
	return b, err == nil, err
}

func (m *mailbox) onResult(f *protocol.Result, body *transport.Body) error {
	b, ok, err := m.read(asker{f.ID, f.Asker}, body, body.Len(), f)
	if !ok {
		return err
	}
	m.update(func(n *arrivals) {
		if n.result == nil || supersedes(f, n.result) {
			n.result, n.body = m.metered.original(f), b
		} else {
			m.metered.refund(len(b))
		}
	})
	return nil
}

// supersedes reports whether r says more than old. Frames are answered in any
// order, and the call waits for the answer to its latest, which may be an ATTACH.
func supersedes(r, old *protocol.Result) bool {
	return fsm.IsRefusal(old) && (!fsm.IsRefusal(r) || r.Attempt == 0 || old.Attempt != 0 && r.Attempt > old.Attempt)
}

func (m *mailbox) onChunk(from *Session, f *protocol.Chunk, body *transport.Body) error {
	cost := body.Len() + (len(f.Cuts)+1)*protocol.ChunkCost(nil)
	b, ok, err := m.read(asker{f.ID, f.Asker}, body, cost, nil)
	if !ok {
		return err
	}
	chunks, err := f.Split(b)
	if err != nil {
		return err
	}
	m.update(func(n *arrivals) {
		n.accepted, n.running = true, true
		c, before := &m.chunks, m.chunks.unread
		switch {
		case from != m.from:
			// The call has asked for this chunk on another link. Were it read now,
			// its ACK could overtake that ATTACH.
		case c.run != 0 && c.run != f.Run:
			n.broken = fsm.ErrRunLost
		case c.unread > m.room:
			n.broken = protocol.Faultf(protocol.Gone, protocol.RanYes, "this reader fell more than %d bytes behind the stream", m.room)
		default:
			c.run = f.Run
			n.chunks = c.add(n.chunks, f.Seq, chunks)
		}
		m.metered.refund(cost - (c.unread - before)) // of those that were dropped
	})
	return nil
}

// take empties the mailbox. read is the cost of the chunks read since last time.
func (m *mailbox) take(read int) arrivals {
	m.mu.Lock()
	defer m.mu.Unlock()
	n := m.arrivals
	n.run = m.chunks.run
	m.arrivals = arrivals{}
	m.chunks.unread -= read
	return n
}

// position is where an ATTACH resumes the stream.
func (m *mailbox) position() (run uint32, next uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.chunks.run, m.chunks.next
}

// dropChunks makes way for another run.
func (m *mailbox) dropChunks() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.chunks, m.arrivals.chunks, m.arrivals.broken = reorder{}, nil, nil
	if t := m.metered; t != nil {
		t.refund(t.held)
	}
}

// expect starts the attempt timeout, and discards what concerned the last attempt.
func (m *mailbox) expect(due time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.due, m.arrivals.overdue = due, false
}

// postpone moves the attempt timeout of a frame that is still unanswered.
func (m *mailbox) postpone(due time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.due.IsZero() {
		m.due, m.arrivals.overdue = due, false
	}
}

func (m *mailbox) listenTo(s *Session) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.from = s
}

func (m *mailbox) onSuperseded() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.arrivals.superseded = true
	m.ring()
}

// moved discards the loss of a link that the call has left.
func (m *mailbox) moved() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.arrivals.lost, m.arrivals.superseded = nil, false
}

// checkDue keeps telling the call that it is overdue, until it is answered.
func (m *mailbox) checkDue(now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.due.IsZero() && now.After(m.due) {
		m.arrivals.overdue = true
		m.ring()
	}
}
