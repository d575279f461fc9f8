package node

import (
	"time"

	"github.com/wilco-p2p/wilco/node/internal/core"
)

// prompt is how soon a result must come to spare the ACCEPTED (spec R11).
const prompt = 50 * time.Millisecond

// young lists the runs that may yet be prompt, oldest first, so that one timer
// serves them all. The mutex of the table of runs guards it.
type young struct {
	core.List[run]
	timer *time.Timer // nil unless it is running
}

// watchYoung needs t.mu.
func (t *runs) watchYoung() {
	if y := &t.young; y.timer == nil && y.First() != nil {
		y.timer = time.AfterFunc(prompt-time.Since(y.First().arrived), t.announceLate)
	}
}

func (t *runs) announceLate() {
	var late []*run
	t.mu.Lock()
	for y, now := &t.young, time.Now(); y.First() != nil && now.Sub(y.First().arrived) >= prompt; y.Remove(&y.First().youth) {
		late = append(late, y.First())
	}
	t.young.timer = nil
	t.watchYoung()
	t.mu.Unlock()
	for _, r := range late {
		r.announce()
	}
}
