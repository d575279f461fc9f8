package node

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"sync"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/protocol"
)

// output is the chunks of a running request that a caller may still need. The
// run's mutex guards it. Chunks never change once added, so a feed reads them
// without the lock.
type output struct {
	run    uint32
	first  uint64 // the number of chunks[0]
	chunks [][]byte
	// acked is the furthest that any caller has read, and unacked the cost of the rest.
	acked   uint64
	unacked int
	// whole means that every chunk is kept for replay (spec S6), and size is their length.
	whole bool
	size  int
	// stale is the cost of chunks that are dropped but still in chunks' array.
	stale int

	// used is the cost of all the chunks in the array, and room is what hold has for them.
	hold       policy.Hold
	used, room int
	blocked    *blockedWrite // nil unless a write is waiting
	// starved means that the stream has waited long for room; see reserve.
	starved bool

	cut     error // why a chunk was not taken
	sealed  bool  // the handler has returned
	outcome *dedup.Outcome

	written sync.Cond // feeds wait on it
	credit  sync.Cond // the handler waits on it
}

func (o *output) end() uint64 { return o.first + uint64(len(o.chunks)) }

// write adds a chunk, once the window (spec S4) and the quota have room for it.
func (r *run) write(chunk []byte) error {
	if len(chunk) == 0 {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	ctx, limit, cost := r.contextLocked(), r.node.cfg.Limits.Body, protocol.ChunkCost(chunk)
	if r.stage != started {
		return context.Cause(ctx)
	}
	o := r.openOutput()
	for o.blocked != nil && ctx.Err() == nil {
		o.credit.Wait() // Another of the handler's goroutines is ahead.
	}
	if o.whole && (o.size+len(chunk) > limit || len(o.chunks) == protocol.MaxKeptChunks) {
		o.whole = false
		o.trim()
	}
	if o.cut == nil && ctx.Err() == nil && len(chunk) <= limit && !o.reserve(cost) {
		r.awaitCredit(ctx, cost)
	}
	switch {
	case o.cut != nil:
	case ctx.Err() != nil || o.sealed:
		o.cut = context.Cause(ctx)
	case len(chunk) > limit:
		o.cut = &verdict{error: fmt.Errorf("a chunk has %d bytes, and the limit is %d", len(chunk), limit), code: ErrTooLarge}
	default:
		o.chunks = append(o.chunks, bytes.Clone(chunk))
		o.size += len(chunk)
		o.unacked += cost
		o.written.Broadcast()
	}
	return o.cut
}

// openOutput needs r.mu.
func (r *run) openOutput() *output {
	if r.out != nil {
		return r.out
	}
	o := &output{run: rand.Uint32() | 1, whole: r.request.Kind != protocol.KindCall}
	o.hold = r.node.rt.Quota.Hold(r.key.Caller, policy.Reply, r.node.hopsLeft(r.request))
	o.written.L, o.credit.L = &r.mu, &r.mu
	r.out = o
	context.AfterFunc(r.ctx.Context, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		o.credit.Broadcast()
	})
	r.feedAll()
	return o
}

// acknowledge takes an ACK.
func (r *run) acknowledge(run uint32, next uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	o := r.out
	if o == nil || o.run != run || next > o.end() {
		return
	}
	for ; o.acked < next; o.acked++ {
		o.unacked -= protocol.ChunkCost(o.chunks[o.acked-o.first])
	}
	o.trim()
	o.credit.Broadcast()
	o.reconsider()
}

// trim drops the chunks that have been read, unless the whole reply is kept.
func (o *output) trim() {
	if o.whole {
		return
	}
	for ; o.first < o.acked; o.first++ {
		o.stale += protocol.ChunkCost(o.chunks[0])
		o.chunks = o.chunks[1:]
	}
	if o.stale > 0 && o.stale >= o.unacked {
		o.release(o.stale)
		o.chunks, o.stale = append([][]byte(nil), o.chunks...), 0
	}
}

// feedAll gives each follower a goroutine that sends it the output, so that one
// slow link holds up neither the handler nor the others. It needs r.mu.
func (r *run) feedAll() {
	r.out.written.Broadcast() // for those that were dropped
	for _, f := range r.followers {
		if f.feeding == nil {
			f.feeding, f.stopFeed = context.WithCancel(r.node.rt.Life)
			r.deliverAside(func() { r.feed(f) })
		}
	}
}

func (r *run) feed(f *follower) {
	o := r.out
	// Closing the node must end a feed whose handler ignores its context.
	defer context.AfterFunc(r.node.rt.Life, func() { r.drop(f) })()
	for {
		r.mu.Lock()
		fault := f.cannotResume(o.run, o.first, o.end())
		for fault == nil && !f.dropped && o.outcome == nil && (f.resultOnly || f.next == o.end()) {
			o.written.Wait()
			fault = f.cannotResume(o.run, o.first, o.end())
		}
		dropped, outcome, chunks, first := f.dropped, o.outcome, o.chunks, o.first
		r.mu.Unlock()
		switch {
		case dropped:
		case fault != nil:
			f.post(fault)
		case outcome != nil:
			f.finish(outcome, false)
		case f.sendChunks(o.run, chunks[f.next-first:]):
			continue
		}
		r.drop(f)
		return
	}
}

func (r *run) drop(f *follower) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f.drop()
	r.out.written.Broadcast()
}

// closeOutput leaves the outcome to the feeds, and reports whether there are any.
func (r *run) closeOutput(outcome *dedup.Outcome) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.out == nil {
		return false
	}
	r.out.outcome = outcome
	r.out.written.Broadcast()
	return true
}
