package node

import "time"

// prompt is how soon a result must come to spare the ACCEPTED (spec R11).
const prompt = 50 * time.Millisecond

// young lists the runs that may yet be prompt, oldest first, so that one timer
// serves them all. The mutex of the table of runs guards it.
type young struct {
	oldest, newest *run
	timer          *time.Timer // nil unless it is running
}

// youth is a run's place in young.
type youth struct {
	older, newer *run
	listed       bool
}

func (y *young) add(r *run) {
	if r.youth = (youth{older: y.newest, listed: true}); y.newest == nil {
		y.oldest = r
	} else {
		y.newest.youth.newer = r
	}
	y.newest = r
}

func (y *young) remove(r *run) {
	if !r.youth.listed {
		return
	}
	older, newer := r.youth.older, r.youth.newer
	if r.youth = (youth{}); older == nil {
		y.oldest = newer
	} else {
		older.youth.newer = newer
	}
	if newer == nil {
		y.newest = older
	} else {
		newer.youth.older = older
	}
}

// watchYoung needs t.mu.
func (t *runs) watchYoung() {
	if y := &t.young; y.timer == nil && y.oldest != nil {
		y.timer = time.AfterFunc(prompt-time.Since(y.oldest.arrived), t.announceLate)
	}
}

func (t *runs) announceLate() {
	var late []*run
	t.mu.Lock()
	for y, now := &t.young, time.Now(); y.oldest != nil && now.Sub(y.oldest.arrived) >= prompt; y.remove(y.oldest) {
		late = append(late, y.oldest)
	}
	t.young.timer = nil
	t.watchYoung()
	t.mu.Unlock()
	for _, r := range late {
		r.announce()
	}
}
