package receiver

import (
	"cmp"
	"context"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// maxChunksPerFrame bounds how many small chunks share a frame.
const maxChunksPerFrame = 2048

// follower is where a message's answers go: one asker of one request, on one link.
type follower struct {
	session *Session
	id      protocol.ID
	asker   uint64
	attempt uint64
	// next is the first chunk that it lacks. If run is not zero, the chunks that it has
	// came from that run.
	next uint64
	run  uint32
	// resultOnly is set for a CANCEL, which gets no chunks.
	resultOnly bool
	// expires is the deadline of the call that sent a REQUEST. It is zero for others.
	expires time.Time
	// unflushed means that the link may still hold a large body that was sent.
	unflushed bool

	// The mutex of the run that it follows guards these.
	feedCtx  context.Context // nil unless a feed sends it the run's output
	stopFeed context.CancelFunc
	dropped  bool
}

// drop needs the mutex of the run.
func (f *follower) drop() {
	f.dropped = true
	if f.stopFeed != nil {
		f.stopFeed()
	}
}

// sendAccepted never waits.
func (f *follower) sendAccepted(running bool) {
	f.session.link.Post(&protocol.Accepted{ID: f.id, Asker: f.asker, Running: running})
}

// sendFault sends a RESULT that has only a fault. It never waits.
func (f *follower) sendFault(fault *protocol.Fault) {
	f.session.link.Post(&protocol.Result{ID: f.id, Asker: f.asker, Attempt: f.attempt, Fault: fault})
}

// checkResume returns the reason, if any, why the follower cannot be given the chunks
// of run, of which only those from first to end are kept (spec S5).
func (f *follower) checkResume(run uint32, first, end uint64) *protocol.Fault {
	switch {
	case f.resultOnly:
		return nil
	case f.run != 0 && f.run != run, f.next > end:
		return errOtherRun
	case f.next < first:
		return protocol.Faultf(protocol.Gone, protocol.RanYes, "the start of this streamed reply is no longer kept")
	}
	return nil
}

// sendOutcome sends what the follower lacks of o, and waits until the link no longer
// holds it. If the link fails meanwhile, the caller will ask again.
func (f *follower) sendOutcome(o *dedup.Outcome, replayed bool) {
	defer f.flush()
	end := o.First + uint64(len(o.Chunks))
	if o.Fault == nil || o.Run != 0 {
		if fault := f.checkResume(o.Run, o.First, end); fault != nil {
			f.sendFault(fault)
			return
		}
		if !f.resultOnly && !f.sendChunks(o.Run, o.Chunks[f.next-o.First:]) {
			return
		}
	}
	f.send(&protocol.Result{
		ID: f.id, Asker: f.asker, Attempt: f.attempt, Fault: o.Fault, Replayed: replayed,
		Queued: protocol.ToMicros(o.Queued), Worked: protocol.ToMicros(o.Worked), Chunks: end, Run: o.Run, Meta: o.Meta,
	}, o.Body)
}

// sendChunks sends chunks, the first of which is f.next. It packs small ones together,
// for as long as their frame can still travel on the control stream.
func (f *follower) sendChunks(run uint32, chunks [][]byte) bool {
	for len(chunks) > 0 {
		frame := protocol.Chunk{ID: f.id, Asker: f.asker, Run: run, Seq: f.next}
		count, size := 1, len(chunks[0])
		for count < min(len(chunks), maxChunksPerFrame) && size+len(chunks[count]) <= protocol.MaxSmallBody {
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

// send waits for room on the link, and reports whether the frame was taken.
func (f *follower) send(frame protocol.Frame, body []byte) bool {
	link := f.session.link
	if limit := link.Hello().MaxBody(); len(body) > limit {
		f.sendFault(protocol.Faultf(protocol.TooLarge, protocol.RanYes, "the reply has a piece of %d bytes, and this caller accepts %d", len(body), limit))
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

func (f *follower) context() context.Context { return cmp.Or(f.feedCtx, f.session.rc.rt.Life) }
