package caller

import (
	"sync"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/caller/fsm"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

const (
	// sweepInterval is how often a session with calls in flight looks for
	// overdue attempts and sends FORGET. One timer serves them all.
	sweepInterval = 200 * time.Millisecond
	// forgetBatch is how many IDs are worth a FORGET before the next sweep.
	forgetBatch = 256
)

// Session is the caller's side of one link. It hands responses to the calls that wait for them.
type Session struct {
	link *transport.Link

	mu      sync.Mutex
	waiting map[asker]*mailbox
	forget  protocol.Forget
	sweep   *time.Timer // runs, and holds the link, while it is not nil
	closed  error
}

// NewSession returns the session of a link that has just opened. The link's
// transport.Receiver must embed it.
func (cr *Caller) NewSession(link *transport.Link) *Session {
	if r, ok := cr.targets.remotes.Peek(link.Peer()); ok && !link.Hello().Ledger.IsZero() {
		cr.reconnected(r)
	}
	return &Session{link: link}
}

// Receive takes an ACCEPTED, CHUNK or RESULT.
func (s *Session) Receive(f protocol.Frame, body *transport.Body) {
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
		m.readers.Add(-1)
	}
	if err != nil {
		s.link.Close(err)
	}
}

// Closed tells the waiting calls that the link is lost.
func (s *Session) Closed(err error) {
	s.mu.Lock()
	s.closed = err
	for _, m := range s.waiting {
		m.onLost(err)
	}
	s.waiting = nil
	if s.sweep != nil {
		s.sweep.Stop()
	}
	s.mu.Unlock()
}

// visit finds a's mailbox, if it is waiting, and counts one more reader in it.
func (s *Session) visit(a asker) *mailbox {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.waiting[a]
	if m != nil {
		m.readers.Add(1)
	}
	return m
}

// join routes a's responses to m, unless the link has closed.
func (s *Session) join(a asker, m *mailbox) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed != nil {
		return s.closed
	}
	if s.sweep == nil {
		s.link.Hold()
		s.waiting = make(map[asker]*mailbox)
		s.sweep = time.AfterFunc(sweepInterval, s.sweepOnce)
	}
	s.waiting[a] = m
	m.listenTo(s)
	return nil
}

// leave undoes join, and adds the request to the next FORGET if forget says so.
func (s *Session) leave(a asker, forget fsm.Forget) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.waiting, a)
	switch forget {
	case fsm.Drop:
		s.forget.Drop = s.forget.Drop.Append(a.id)
	case fsm.Bury:
		s.forget.Bury = s.forget.Bury.Append(a.id)
	case fsm.Keep:
	}
	if s.forget.Drop.Len()+s.forget.Bury.Len() >= forgetBatch {
		s.sendForget()
	}
}

// sendForget needs s.mu.
func (s *Session) sendForget() {
	if len(s.forget.Drop)+len(s.forget.Bury) > 0 {
		s.link.Post(&s.forget)
		s.forget.Drop, s.forget.Bury = s.forget.Drop[:0], s.forget.Bury[:0]
	}
}

// FlushForgets sends the FORGET that a closing node still owes over link.
func FlushForgets(link *transport.Link) {
	s := sessionOf(link)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sendForget()
}

func (s *Session) sweepOnce() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed != nil {
		return
	}
	s.sendForget()
	if len(s.waiting) == 0 {
		// Dropping the map gives back the memory of a burst.
		s.waiting, s.forget, s.sweep = nil, protocol.Forget{}, nil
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
	s.sweep.Reset(sweepInterval)
}

// Outbound lets a call find the session of a link, whose transport.Receiver embeds it.
func (s *Session) Outbound() *Session { return s }

func sessionOf(link *transport.Link) *Session {
	return link.Receiver().(interface{ Outbound() *Session }).Outbound()
}
