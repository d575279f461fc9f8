package fsm

import "github.com/wilco-p2p/wilco/protocol"

// ErrRunLost breaks a stream whose chunks come from two runs (spec S3).
var ErrRunLost = protocol.Faultf(protocol.Interrupted, protocol.RanYes, "the run that was streaming this reply is lost")

// reply is how much of the reply has come.
type reply struct {
	run  uint32 // zero until there is a chunk
	read uint64 // the chunks that the application has had
	// askedFrom is the chunk from which the latest ATTACH asked.
	askedFrom uint64
	// result may overtake chunks, and then waits here for them, with its body.
	result *protocol.Result
	body   []byte
}

// IsRefusal reports whether r turns an attempt away, rather than ending the request.
func IsRefusal(r *protocol.Result) bool { return r.Fault != nil && r.Fault.Refusal() }

func (m *Machine) onAccepted(e *Event) Action {
	changed := !m.held || e.Running && !m.started
	m.accepted(e.Running)
	if m.purpose == Cancel && e.Running && e.Result == nil {
		return m.end(nil) // The handler has been told, and may take its time to stop.
	}
	m.backingOff = m.backingOff && !e.Listening
	return Action{Do: Wait, Announce: changed && m.purpose != Cancel, StopBackoff: e.Listening}
}

// onResponse acts on the most conclusive thing that has arrived.
func (m *Machine) onResponse(e *Event) Action {
	m.reply.run, m.reply.read = e.Run, e.Read
	refused := e.Result != nil && IsRefusal(e.Result)
	if e.Result != nil && !refused && m.reply.result == nil {
		m.reply.result, m.reply.body = e.Result, e.Body
		m.started = m.started || e.Result.Chunks > 0 // though they may never come
	}
	switch {
	case e.Broken != nil:
		return m.onBroken(e.Broken)
	case m.reply.result != nil:
		return m.onResult(e)
	case refused && m.refused(e.Result.Attempt, e.Result.Fault):
		return m.onRefusal(e.Result.Fault)
	}
	return m.checkLink(e)
}

// onResult ends the call, once it has the chunks that the result counts (spec S1 to S3).
func (m *Machine) onResult(e *Event) Action {
	have := &m.reply
	switch r, f := have.result, have.result.Fault; {
	case m.purpose == Cancel:
	case r.Run != have.run && have.run != 0 && (f == nil || r.Run != 0):
		return m.onBroken(ErrRunLost)
	case f != nil && f.Code == protocol.Interrupted && f.Ran == protocol.RanYes && m.MayRunAgain():
		return m.onBroken(ErrRunLost)
	case f != nil && f.Code == protocol.Gone && r.Run == 0 && have.read > have.askedFrom:
		// An earlier copy of the ATTACH has been answered meanwhile, and what is
		// gone may only be what has been read.
		have.result = nil
		return m.retry(protocol.Faultf(protocol.Stale, protocol.RanYes, "the stream has moved on since it was asked for"))
	case have.read < r.Chunks:
		return m.checkLink(e)
	}
	return m.endWith(have.result, have.body)
}

func (m *Machine) onRefusal(f *protocol.Fault) Action {
	switch {
	case f.Code == protocol.NotFound && m.reply.run != 0:
		return m.onBroken(ErrRunLost)
	case f.Code == protocol.NotFound && m.purpose != Run:
		return m.end(f)
	}
	return m.retry(f)
}

// onBroken ends a stream that cannot go on, unless it may start afresh.
func (m *Machine) onBroken(f *protocol.Fault) Action {
	if f != ErrRunLost || !m.MayRunAgain() {
		return m.end(f)
	}
	m.restart()
	a := m.retry(protocol.Faultf(protocol.NotFound, protocol.RanUnknown, "%s", f.Message))
	a.Discard = true
	return a
}

// restart forgets a lost run's output, so that another run can take its place.
func (m *Machine) restart() { m.reply, m.held = reply{}, false }

// checkLink acts on a link that is lost, silent or outdone (spec C4, C9).
func (m *Machine) checkLink(e *Event) Action {
	switch {
	case e.Lost != nil:
		a := m.retry(e.Lost)
		a.Leave = true
		return a
	case e.Overdue != nil && !m.held && m.Policed():
		m.failure, m.timedOut = e.Overdue, true
		return Action{Do: Charge, Fault: e.Overdue}
	case e.Overdue != nil:
		return m.retry(e.Overdue)
	case e.Superseded && m.held && !m.backingOff:
		return m.connect() // An ATTACH moves the call to the direct link.
	}
	return Action{Do: Wait}
}
