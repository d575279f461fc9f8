package receiver

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"sync"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/protocol"
)

// output is the chunks of a running request that a caller may still need. The
// run's mutex guards it. Chunks never change once added, so a feed reads them
// without the lock.
type output struct {
	run    uint32 // tells this start of the handler from others (spec S1)
	first  uint64 // the number of chunks[0]
	chunks [][]byte
	// acked is the furthest that any caller has read, and unacked the cost of the rest.
	acked   uint64
	unacked int
	// keepAll means that every chunk is kept for replay (spec S6), and size is their length.
	keepAll bool
	size    int
	// stale is the cost of chunks that have been dropped, but are still in chunks' array.
	stale int

	// used is the cost of all the chunks in the array, and room is what hold has for them.
	hold       policy.Hold
	used, room int
	blocked    *blockedWrite // nil unless a write is waiting
	// starved means that the stream has waited long for room; see makeRoom.
	starved bool

	err     error          // why a chunk was not taken
	sealed  bool           // the handler has returned
	outcome *dedup.Outcome // nil until the run has ended

	written sync.Cond // feeds wait on it
	credit  sync.Cond // the handler waits on it
}

func (o *output) end() uint64 { return o.first + uint64(len(o.chunks)) }

// Send adds a copy of chunk to the output, once the window (spec S4) and the quota
// have room for it.
func (r *Run) Send(chunk []byte) error {
	if len(chunk) == 0 {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	ctx, limit, cost := r.contextLocked(), r.rc.rt.Limits.Body, protocol.ChunkCost(chunk)
	if r.stage != started {
		return context.Cause(ctx)
	}
	o := r.openOutput()
	for o.blocked != nil && ctx.Err() == nil {
		o.credit.Wait() // Another of the handler's goroutines is ahead.
	}
	if o.keepAll && (o.size+len(chunk) > limit || len(o.chunks) == protocol.MaxKeptChunks) {
		o.keepAll = false
		o.trim()
	}
	if o.err == nil && ctx.Err() == nil && len(chunk) <= limit && !o.reserve(cost) {
		r.awaitCredit(ctx, cost)
	}
	switch {
	case o.err != nil:
	case ctx.Err() != nil || o.sealed:
		o.err = context.Cause(ctx)
	case len(chunk) > limit:
		o.err = &core.HandlerError{Err: fmt.Errorf("a chunk has %d bytes, and the limit is %d", len(chunk), limit), Code: protocol.TooLarge}
	default:
		o.chunks = append(o.chunks, bytes.Clone(chunk))
		o.size += len(chunk)
		o.unacked += cost
		o.written.Broadcast()
	}
	return o.err
}

// Write sends p in as many chunks as it takes.
func (r *Run) Write(p []byte) (int, error) {
	const piece = 256 << 10
	size := min(piece, r.rc.rt.Limits.Body)
	for sent := 0; sent < len(p); sent += size {
		if err := r.Send(p[sent:min(sent+size, len(p))]); err != nil {
			return sent, err
		}
	}
	return len(p), nil
}

// openOutput needs r.mu, and the run's context to have been made.
func (r *Run) openOutput() *output {
	if r.out != nil {
		return r.out
	}
	o := &output{run: rand.Uint32() | 1, keepAll: r.msg.request.Kind != protocol.KindCall}
	o.hold = r.rc.rt.Quota.Hold(r.key.Caller, policy.Reply, r.rc.hopsLeft(r.msg.request))
	o.written.L, o.credit.L = &r.mu, &r.mu
	r.out = o
	context.AfterFunc(r.ctx.Context, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		o.credit.Broadcast()
	})
	r.startFeeds()
	return o
}

// acknowledge takes an ACK.
func (r *Run) acknowledge(run uint32, next uint64) {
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
	if o.waitsForRoom() && o.caughtUp() {
		o.blocked.interrupt() // The stream holds less now, so it may need to wait no longer.
	}
}

// trim drops the chunks that have been read, unless all are kept. A feed may be
// reading the array, so their memory is freed by copying the rest to a new one.
func (o *output) trim() {
	if o.keepAll {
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
