package receiver

import (
	"context"

	"github.com/wilco-p2p/wilco/dedup"
)

// startFeeds gives each follower a feed, which is a goroutine that sends it the
// output. One slow link then holds up neither the handler nor the other followers.
// It needs r.mu.
func (r *Run) startFeeds() {
	r.out.written.Broadcast() // The feeds of dropped followers must end.
	for _, f := range r.followers {
		if f.feedCtx == nil {
			f.feedCtx, f.stopFeed = context.WithCancel(r.rc.rt.Life)
			r.goDeliver(func() { r.feed(f) })
		}
	}
}

// feed sends f the chunks as they are written, and then the outcome.
func (r *Run) feed(f *follower) {
	o := r.out
	// Closing the node must end a feed whose handler ignores its context.
	defer context.AfterFunc(r.rc.rt.Life, func() { r.endFeed(f) })()
	for {
		r.mu.Lock()
		fault := f.checkResume(o.run, o.first, o.end())
		for fault == nil && !f.dropped && o.outcome == nil && (f.resultOnly || f.next == o.end()) {
			o.written.Wait()
			fault = f.checkResume(o.run, o.first, o.end())
		}
		dropped, outcome, chunks, first := f.dropped, o.outcome, o.chunks, o.first
		r.mu.Unlock()
		switch {
		case dropped:
		case fault != nil:
			f.sendFault(fault)
		case outcome != nil:
			f.sendOutcome(outcome, false)
		case f.sendChunks(o.run, chunks[f.next-first:]):
			continue
		}
		r.endFeed(f)
		return
	}
}

func (r *Run) endFeed(f *follower) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f.drop()
	r.out.written.Broadcast()
}

// finishFeeds gives the outcome to the feeds. It reports false if the reply was not
// streamed, so that there are none.
func (r *Run) finishFeeds(outcome *dedup.Outcome) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.out == nil {
		return false
	}
	r.out.outcome = outcome
	r.out.written.Broadcast()
	return true
}
