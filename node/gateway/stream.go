package gateway

import (
	"context"
	"crypto/rand"
	"errors"
	"iter"
	"net/http"
	"sync"

	"github.com/wilco-p2p/wilco/node"
)

// headerHandle names a framed stream to DELETE /v1/streams/{handle}.
const headerHandle = "Wilco-Stream"

// source begins a reply, with options that the gateway needs to follow it.
type source func(...node.CallOption) iter.Seq2[[]byte, error]

// stream answers with the reply as it is written.
func (g *Gateway) stream(w http.ResponseWriter, r *http.Request) error {
	if !r.ProtoAtLeast(1, 1) && framingOf(r) == "" {
		return g.call(w, r) // HTTP/1.0 cannot tell a cut body from a whole one
	}
	q, err := g.readRequest(w, r)
	if err != nil {
		return err
	}
	defer q.Release()
	ctx, end, err := g.contextOf(r, q)
	if err != nil {
		return err
	}
	defer end(nil)
	return g.relay(q.Respond(w), r, end, func(opts ...node.CallOption) iter.Seq2[[]byte, error] {
		return g.node.Stream(ctx, q.Peer, q.Op, q.Body, append(q.options(), opts...)...)
	})
}

// relay writes a reply in the form that r accepts. end ends the source's context.
func (g *Gateway) relay(w http.ResponseWriter, r *http.Request, end context.CancelCauseFunc, reply source) error {
	framing := framingOf(r)
	if framing == "" {
		return relayBytes(w, end, reply)
	}
	handle := g.pending.add(end)
	defer g.pending.remove(handle)
	w.Header().Set(headerHandle, handle)
	relayEvents(newEventWriter(w, framing), end, reply)
	return nil
}

// relayBytes holds back the head until there is something to say.
func relayBytes(w http.ResponseWriter, end context.CancelCauseFunc, reply source) error {
	var info node.Info
	begun, marked := false, false
	begin := func() {
		begun = true
		w.Header().Set("Content-Type", bytesType)
		w.Header().Set(headerID, info.ID.String())
		marked = markDegraded(w, info.Degraded)
	}
	for chunk, err := range reply(report(&info)...) {
		switch {
		case err != nil && begun:
			// The status has gone out. A body without its last chunk is the one
			// failure that every HTTP client notices.
			panic(http.ErrAbortHandler)
		case err != nil:
			return err
		case !begun:
			begin()
		}
		if send(w, chunk) != nil {
			end(ErrHungUp)
			panic(http.ErrAbortHandler)
		}
	}
	if !begun {
		begin()
	}
	if info.Degraded.Kind != "" && !marked {
		panic(http.ErrAbortHandler) // it is too late for a mark, and it must not pass for a real reply
	}
	return nil
}

// relayEvents ends with exactly one done or error event.
func relayEvents(out *eventWriter, end context.CancelCauseFunc, reply source) {
	var info node.Info
	progress := func(e node.Event) {
		if event, ok := progressOf(e); ok {
			_ = out.write(event) // the request's context tells of a client that has left
		}
	}
	for chunk, err := range reply(append(report(&info), node.Progress(progress))...) {
		if err != nil {
			_ = out.write(Event{Kind: eventError, ID: info.ID, Error: ProblemOf(err), Info: infoOf(info)})
			return
		}
		if out.writeData(info.ID, chunk) != nil {
			end(ErrHungUp)
			return
		}
	}
	_ = out.write(Event{Kind: eventDone, ID: info.ID, Info: infoOf(info)})
}

// send writes pieces and flushes them.
func send(w http.ResponseWriter, pieces ...[]byte) error {
	for _, p := range pieces {
		if _, err := w.Write(p); err != nil {
			return err
		}
	}
	return http.NewResponseController(w).Flush()
}

// cancelStream cancels the remote work, keyed or not. The stream goes on to
// say what came of that, which a client that hangs up would never learn.
func (g *Gateway) cancelStream(w http.ResponseWriter, r *http.Request) error {
	end, ok := g.pending.find(r.PathValue("handle"))
	if !ok {
		return &node.Error{Code: node.ErrNotFound, Ran: node.RanUnknown, Message: "no open stream has that handle; it may have ended"}
	}
	var cause error
	if reason := r.URL.Query().Get("reason"); reason != "" {
		cause = errors.New(reason)
	}
	end(cause)
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// pending holds the framed streams that are open, one for each HTTP request.
type pending struct{ byHandle sync.Map }

func (p *pending) add(end context.CancelCauseFunc) (handle string) {
	handle = rand.Text()
	p.byHandle.Store(handle, end)
	return handle
}

func (p *pending) remove(handle string) { p.byHandle.Delete(handle) }

func (p *pending) find(handle string) (context.CancelCauseFunc, bool) {
	entry, _ := p.byHandle.Load(handle)
	end, ok := entry.(context.CancelCauseFunc)
	return end, ok
}
