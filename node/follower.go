package node

import (
	"cmp"
	"context"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// packSize is how many bytes of small chunks share a frame, which then still
// travels on the control stream.
const (
	packSize  = 16 << 10
	packCount = 2048
)

// follower is where a question's answers go.
type follower struct {
	session *inboundSession
	followerKey
	attempt uint64
	// next is the first chunk that it lacks, of the run named run if that is not zero.
	next uint64
	run  uint32
	// resultOnly is set for a CANCEL, which gets no chunks.
	resultOnly bool
	// expires is the deadline of the call that sent a REQUEST. It is zero for others.
	expires time.Time
	// unflushed means that the link may still hold a large body that was sent.
	unflushed bool

	// These are guarded by the mutex of the run that it follows.
	// feeding is set once a goroutine sends it the run's output, which stopFeed ends.
	feeding  context.Context
	stopFeed context.CancelFunc
	dropped  bool
}

// drop needs the mutex of the run.
func (f *follower) drop() {
	if f.dropped = true; f.stopFeed != nil {
		f.stopFeed()
	}
}

func (f *follower) accepted(running bool) {
	f.session.link.Post(&protocol.Accepted{ID: f.id, Asker: f.number, Running: running})
}

// post answers with a fault alone, and never waits.
func (f *follower) post(fault *protocol.Fault) {
	f.session.link.Post(&protocol.Result{ID: f.id, Asker: f.number, Attempt: f.attempt, Fault: fault})
}

// cannotResume is why the follower cannot be given run's chunks, of which those
// before first are no longer kept (spec S5).
func (f *follower) cannotResume(run uint32, first, end uint64) *protocol.Fault {
	switch {
	case f.resultOnly:
		return nil
	case f.run != 0 && f.run != run, f.next > end:
		return errRestarted
	case f.next < first:
		return protocol.Faultf(ErrGone, RanYes, "the start of this streamed reply is no longer kept")
	}
	return nil
}

// finish sends what the follower lacks of o, and waits until the link has let go of
// it. If the link fails meanwhile, the caller will ask again.
func (f *follower) finish(o *dedup.Outcome, replayed bool) {
	defer f.flush()
	end := o.First + uint64(len(o.Chunks))
	if o.Fault == nil || o.Run != 0 {
		if fault := f.cannotResume(o.Run, o.First, end); fault != nil {
			f.post(fault)
			return
		}
		if !f.resultOnly && !f.sendChunks(o.Run, o.Chunks[f.next-o.First:]) {
			return
		}
	}
	f.send(&protocol.Result{
		ID: f.id, Asker: f.number, Attempt: f.attempt, Fault: o.Fault, Replayed: replayed,
		Queued: protocol.ToMicros(o.Queued), Worked: protocol.ToMicros(o.Worked), Chunks: end, Run: o.Run, Meta: o.Meta,
	}, o.Body)
}

// sendChunks sends chunks, the first of which is f.next, packing small ones together.
func (f *follower) sendChunks(run uint32, chunks [][]byte) bool {
	for len(chunks) > 0 {
		frame := protocol.Chunk{ID: f.id, Asker: f.number, Run: run, Seq: f.next}
		count, size := 1, len(chunks[0])
		for count < min(len(chunks), packCount) && size+len(chunks[count]) <= packSize {
			size += len(chunks[count])
			count++
		}
		body := chunks[0]
		if count > 1 {
			body, frame.Cuts = make([]byte, 0, size), make([]uint32, 0, count)
			for _, chunk := range chunks[:count] {
				body, frame.Cuts = append(body, chunk...), append(frame.Cuts, uint32(len(chunk)))
			}
			frame.Cuts = frame.Cuts[:count-1]
		}
		if !f.send(&frame, body) {
			return false
		}
		chunks, f.next = chunks[count:], f.next+uint64(count)
	}
	return true
}

// send waits for room on the link, and reports whether the follower is still served.
func (f *follower) send(frame protocol.Frame, body []byte) bool {
	link := f.session.link
	if limit := link.Hello().MaxBody(); len(body) > limit {
		f.post(protocol.Faultf(ErrTooLarge, RanYes, "the reply has a piece of %d bytes, and this caller accepts %d", len(body), limit))
		return false
	}
	ctx := f.context()
	if transport.IsBulk(body) {
		f.unflushed = true
		if !f.expires.IsZero() {
			var cancel context.CancelFunc
			ctx, cancel = context.WithDeadline(ctx, f.expires) // The link sends nothing whose call is over.
			defer cancel()
		}
	}
	return link.Send(ctx, frame, body) == nil
}

func (f *follower) flush() {
	if f.unflushed {
		_ = f.session.link.Flush(f.context(), f.id) // It fails only if nobody is listening any more.
	}
}

func (f *follower) context() context.Context { return cmp.Or(f.feeding, f.session.node.rt.Life) }

// followerKey is one party that follows a request over a link.
type followerKey struct {
	id     ID
	number uint64
}
