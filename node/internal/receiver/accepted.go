package receiver

import "time"

// acceptedDelay is how long a run may go without a result before its followers are
// sent ACCEPTED (spec R11). A faster call is only two frames.
const acceptedDelay = 50 * time.Millisecond

// setAcceptedTimer starts the timer for the oldest unannounced run, unless it is
// running already. It needs t.mu.
func (t *runTable) setAcceptedTimer() {
	if oldest := t.unannounced.First(); oldest != nil && t.acceptedTimer == nil {
		t.acceptedTimer = time.AfterFunc(acceptedDelay-time.Since(oldest.msg.arrived), t.announceSlowRuns)
	}
}

func (t *runTable) announceSlowRuns() {
	var slow []*Run
	t.mu.Lock()
	now := time.Now()
	for r := t.unannounced.First(); r != nil && now.Sub(r.msg.arrived) >= acceptedDelay; r = t.unannounced.First() {
		t.unannounced.Remove(&r.unannounced)
		slow = append(slow, r)
	}
	t.acceptedTimer = nil
	t.setAcceptedTimer()
	t.mu.Unlock()
	for _, r := range slow {
		r.announce()
	}
}

func (r *Run) announce() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stage != ended {
		r.sendAccepted()
	}
}

// sendAccepted tells every follower whether the run is queued or running. It needs r.mu.
func (r *Run) sendAccepted() {
	r.announced = true
	for _, f := range r.followers {
		f.sendAccepted(r.stage == started)
	}
}
