package gateway

import (
	"context"
	"errors"
	"net/http"

	"github.com/wilco-p2p/wilco/node"
)

// Receipt says that a send is on disk.
type Receipt struct {
	ID node.ID `json:"id"`
}

func (g *Gateway) enqueue(w http.ResponseWriter, r *http.Request) error {
	q, err := g.readRequest(w, r)
	if err != nil {
		return err
	}
	defer q.Release()
	opts := append(q.options(), node.SendTimeout(q.Timeout))
	q.Timeout = 0 // it is the send's, and does not bound the writing
	ctx, end, err := g.contextOf(r, q)
	if err != nil {
		return err
	}
	defer end(nil)
	id, err := g.node.Send(ctx, q.Peer, q.Op, q.Body, opts...)
	if err != nil {
		return err
	}
	w.Header().Set(headerID, id.String())
	return writeJSON(w, Receipt{id})
}

// Send puts a request in the node's outbox; see node.Node.Send. A Timeout of zero is 24 h.
func (c *Client) Send(ctx context.Context, q Request) (node.ID, error) {
	if err := q.Check(); err != nil {
		return node.ID{}, err
	}
	// The write is quick, and its outcome worth waiting for.
	line, hangUp := outlast(ctx)
	defer hangUp(nil)
	res, err := c.do(line, http.MethodPost, pathOf("send", q.Peer, q.Op), q.header(), q.Body)
	if errors.Is(err, node.ErrClosed) {
		err = q.Unsent(err)
	}
	var receipt Receipt
	if err == nil {
		defer res.Body.Close()
		err = readJSON(res, &receipt)
	}
	return receipt.ID, q.name(err, node.ID{})
}
