package node

import (
	"sync"
	"time"

	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

const (
	// patrolInterval is how often a session with calls in flight looks for
	// overdue attempts and sends FORGET. One timer serves them all.
	patrolInterval = 200 * time.Millisecond
	// forgetBatch is how many IDs are worth a FORGET before the next patrol.
	forgetBatch = 256
)

// session is the caller's side of one link. It hands answers to the calls that wait for them.
type session struct {
	node *Node
	link *transport.Link
	peer string

	mu      sync.Mutex
	waiting map[asker]*mailbox
	forget  protocol.Forget
	patrol  *time.Timer // runs, and holds the link, while it is not nil
	closed  error
}

// asker is one party that follows a request over a link.
type asker struct {
	id     ID
	number uint64
}

func newSession(n *Node, link *transport.Link) *session {
	return &session{node: n, link: link, peer: link.Peer().String()}
}

// Receive takes an ACCEPTED, CHUNK or RESULT.
func (s *session) Receive(f protocol.Frame, body *transport.Body) {
	var m *mailbox
	var err error
	switch f := f.(type) {
	case *protocol.Accepted:
		if m = s.visit(asker{f.ID, f.Asker}); m != nil {
			m.onAccepted(f)
		}
	case *protocol.Chunk:
		if m = s.visit(asker{f.ID, f.Asker}); m != nil {
			err = m.onChunk(s, f, body)
		}
	case *protocol.Result:
		if m = s.visit(asker{f.ID, f.Asker}); m != nil {
			err = m.onResult(f, body)
		}
	}
	if m != nil {
		m.visitors.Add(-1)
	}
	if err != nil {
		s.link.Close(err)
	}
}

// Closed tells the waiting calls that the link is lost.
func (s *session) Closed(err error) {
	s.mu.Lock()
	s.closed = err
	for _, m := range s.waiting {
		m.onLost(err)
	}
	s.waiting = nil
	if s.patrol != nil {
		s.patrol.Stop()
	}
	s.mu.Unlock()
}

// visit finds a's mailbox, if it is waiting, and counts the reader as a visitor.
func (s *session) visit(a asker) *mailbox {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.waiting[a]
	if m != nil {
		m.visitors.Add(1)
	}
	return m
}

// join routes a's answers to m, unless the link has closed.
func (s *session) join(a asker, m *mailbox) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed != nil {
		return s.closed
	}
	if s.patrol == nil {
		s.link.Hold()
		s.waiting = make(map[asker]*mailbox)
		s.patrol = time.AfterFunc(patrolInterval, s.makeRound)
	}
	s.waiting[a] = m
	m.listenTo(s)
	return nil
}

// farewell is what the receiver is told when a call leaves.
type farewell int

const (
	sayNothing farewell = iota
	sayDrop
	sayBury
)

func (s *session) leave(a asker, say farewell) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.waiting, a)
	switch say {
	case sayDrop:
		s.forget.Drop = s.forget.Drop.Append(a.id)
	case sayBury:
		s.forget.Bury = s.forget.Bury.Append(a.id)
	case sayNothing:
	}
	if s.forget.Drop.Len()+s.forget.Bury.Len() >= forgetBatch {
		s.sendForget()
	}
}

// sendForget needs s.mu.
func (s *session) sendForget() {
	if len(s.forget.Drop)+len(s.forget.Bury) > 0 {
		s.link.Post(&s.forget)
		s.forget.Drop, s.forget.Bury = s.forget.Drop[:0], s.forget.Bury[:0]
	}
}

// flush sends the FORGET that a closing node still owes.
func (s *session) flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sendForget()
}

func (s *session) makeRound() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed != nil {
		return
	}
	s.sendForget()
	if len(s.waiting) == 0 {
		// Dropping the map gives back the memory of a burst.
		s.waiting, s.forget, s.patrol = nil, protocol.Forget{}, nil
		s.link.Release()
		return
	}
	now, superseded := time.Now(), s.link.Superseded()
	for _, m := range s.waiting {
		m.checkDue(now)
		if superseded {
			m.onSuperseded()
		}
	}
	s.patrol.Reset(patrolInterval)
}

// Outbound lets a call find the session of a link, whose transport.Receiver embeds it.
func (s *session) Outbound() *session { return s }

func sessionOf(link *transport.Link) *session {
	return link.Receiver().(interface{ Outbound() *session }).Outbound()
}
