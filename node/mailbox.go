package node

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// mailbox is where a link's readers leave a call's answers. They never wait for
// the call, so a slow application stalls only itself.
type mailbox struct {
	wake chan struct{} // holds one signal
	// room is the most that unread chunks may cost.
	room int
	// visitors counts the readers that have found this mailbox, and not yet left it.
	visitors atomic.Int32
	// told is the latest ACCEPTED. Unlike a chunk, it shows that the run is not over.
	told atomic.Pointer[protocol.Accepted]

	mu      sync.Mutex
	from    *session
	news    news
	due     time.Time // when the question is overdue; zero once anything answers it
	chunks  reorder
	metered *meter // nil unless the call is a local client's
}

// news is what has happened since the call last looked.
type news struct {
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

// reorder puts a run's chunks in order, and drops repeats (spec S2).
type reorder struct {
	run    uint32
	next   uint64
	early  map[uint64][]byte
	unread int
}

// update changes the news under the lock, and wakes the call.
func (m *mailbox) update(change func(*news)) {
	m.mu.Lock()
	change(&m.news)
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

func (m *mailbox) onLost(err error) { m.update(func(n *news) { n.lost = err }) }

func (m *mailbox) onAccepted(f *protocol.Accepted) {
	m.told.Store(f)
	m.update(func(n *news) { n.accepted, n.running = true, n.running || f.Running })
}

func (m *mailbox) state() State {
	if f := m.told.Load(); f != nil && f.Running {
		return StateRunning
	}
	return StateQueued
}

// read takes in a body, which may be slow, or reports that it was skipped for
// lack of room. Either way its header has answered the question.
func (m *mailbox) read(to asker, body *transport.Body, cost int, result *protocol.Result) (b []byte, ok bool, err error) {
	ok = m.admit(to, cost, result)
	if !ok || body.Len() > protocol.MaxControlBody {
		m.update(func(n *news) { n.accepted, n.running = true, true })
	}
	if !ok {
		return nil, false, nil
	}
	if b, err = body.Read(); err != nil {
		m.update(func(*news) { m.metered.refund(cost) })
	}
	return b, err == nil, err
}

func (m *mailbox) onResult(f *protocol.Result, body *transport.Body) error {
	b, ok, err := m.read(asker{f.ID, f.Asker}, body, body.Len(), f)
	if !ok {
		return err
	}
	m.update(func(n *news) {
		if n.result == nil || supersedes(f, n.result) {
			n.result, n.body = m.metered.original(f), b
		} else {
			m.metered.refund(len(b))
		}
	})
	return nil
}

// supersedes reports whether r says more than old. Questions are answered in any
// order, and the call waits for the answer to its latest, which may be an ATTACH.
func supersedes(r, old *protocol.Result) bool {
	return refusal(old) && (!refusal(r) || r.Attempt == 0 || old.Attempt != 0 && r.Attempt > old.Attempt)
}

func refusal(r *protocol.Result) bool { return r.Fault != nil && r.Fault.Refusal() }

func (m *mailbox) onChunk(from *session, f *protocol.Chunk, body *transport.Body) error {
	cost := body.Len() + (len(f.Cuts)+1)*protocol.ChunkCost(nil)
	b, ok, err := m.read(asker{f.ID, f.Asker}, body, cost, nil)
	if !ok {
		return err
	}
	chunks, err := f.Split(b)
	if err != nil {
		return err
	}
	m.update(func(n *news) {
		n.accepted, n.running = true, true
		c, before := &m.chunks, m.chunks.unread
		switch {
		case from != m.from:
			// The call has asked for this chunk on another link. Were it read now,
			// its ACK could overtake that ATTACH.
		case c.run != 0 && c.run != f.Run:
			n.broken = errRestarted
		case c.unread > m.room:
			n.broken = protocol.Faultf(ErrGone, RanYes, "this reader fell more than %d bytes behind the stream", m.room)
		default:
			c.run = f.Run
			n.chunks = c.add(n.chunks, f.Seq, chunks)
		}
		m.metered.refund(cost - (c.unread - before)) // of those that were dropped
	})
	return nil
}

var errRestarted = protocol.Faultf(ErrInterrupted, RanYes, "the run that was streaming this reply is lost")

// add appends to ready whatever chunks, numbered from seq, make contiguous.
func (c *reorder) add(ready [][]byte, seq uint64, chunks [][]byte) [][]byte {
	for _, chunk := range chunks {
		switch {
		case seq < c.next || c.early[seq] != nil:
		case seq == c.next:
			ready, c.next = append(ready, chunk), c.next+1
			c.unread += protocol.ChunkCost(chunk)
		default:
			if c.early == nil {
				c.early = make(map[uint64][]byte)
			}
			c.early[seq] = chunk
			c.unread += protocol.ChunkCost(chunk)
		}
		seq++
		for ; len(c.early) > 0 && c.early[c.next] != nil; c.next++ {
			ready = append(ready, c.early[c.next])
			delete(c.early, c.next)
		}
	}
	return ready
}

// take empties the mailbox. read is the cost of the chunks read since last time.
func (m *mailbox) take(read int) news {
	m.mu.Lock()
	defer m.mu.Unlock()
	n := m.news
	n.run = m.chunks.run
	m.news = news{}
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
	m.chunks, m.news.chunks, m.news.broken = reorder{}, nil, nil
	if t := m.metered; t != nil {
		t.refund(t.held)
	}
}

// expect starts the attempt timeout, and discards what concerned the last question.
func (m *mailbox) expect(due time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.due, m.news.overdue = due, false
}

// postpone moves the attempt timeout of a question that is still unanswered.
func (m *mailbox) postpone(due time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.due.IsZero() {
		m.due, m.news.overdue = due, false
	}
}

func (m *mailbox) listenTo(s *session) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.from = s
}

func (m *mailbox) onSuperseded() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.news.superseded = true
	m.ring()
}

// moved discards the loss of a link that the call has left.
func (m *mailbox) moved() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.news.lost, m.news.superseded = nil, false
}

// checkDue keeps telling the call that it is overdue, until it is answered.
func (m *mailbox) checkDue(now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.due.IsZero() && now.After(m.due) {
		m.news.overdue = true
		m.ring()
	}
}
