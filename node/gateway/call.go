package gateway

import (
	"net/http"
	"strconv"

	"github.com/wilco-p2p/wilco/node"
)

const (
	bytesType = "application/octet-stream"

	headerID = "Wilco-Request-Id"
)

// call answers with the whole reply, so its status is the call's outcome.
func (g *Gateway) call(w http.ResponseWriter, r *http.Request) error {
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
	var info node.Info
	reply, err := g.node.Call(ctx, q.Peer, q.Op, q.Body, append(q.options(), report(&info)...)...)
	if err != nil {
		return err
	}
	h := w.Header()
	h.Set("Content-Type", bytesType)
	h.Set("Content-Length", strconv.Itoa(len(reply)))
	h.Set(headerID, info.ID.String())
	h.Set("Wilco-Trace-Id", info.TraceID)
	h.Set("Wilco-Replayed", strconv.FormatBool(info.Replayed))
	if len(info.Meta) > 0 {
		h.Set(headerMeta, encodeMeta(info.Meta))
	}
	markDegraded(w, info.Degraded)
	_, _ = q.Respond(w).Write(reply) // a client that has left needs no Problem
	return nil
}
