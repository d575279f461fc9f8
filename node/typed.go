package node

import (
	"context"
	"fmt"
	"iter"

	"github.com/wilco-p2p/wilco/node/internal/caller"
	"github.com/wilco-p2p/wilco/node/internal/codec"
)

// HandleJSON is Node.Handle for JSON bodies. One that does not decode is ErrBadRequest.
func HandleJSON[In, Out any](n *Node, op string, h func(context.Context, *Request, In) (Out, error), opts ...OpOption) {
	n.Handle(op, typedHandler(codec.JSON(), h), opts...)
}

// HandleCBOR is HandleJSON for CBOR.
func HandleCBOR[In, Out any](n *Node, op string, h func(context.Context, *Request, In) (Out, error), opts ...OpOption) {
	n.Handle(op, typedHandler(codec.CBOR(), h), opts...)
}

// CallJSON is Node.Call for JSON bodies. A reply that does not decode is ErrInvalidReply.
func CallJSON[Out any](ctx context.Context, n *Node, peer, op string, in any, opts ...CallOption) (Out, error) {
	return typedCall[Out](ctx, n, codec.JSON(), peer, op, in, opts)
}

// CallCBOR is CallJSON for CBOR.
func CallCBOR[Out any](ctx context.Context, n *Node, peer, op string, in any, opts ...CallOption) (Out, error) {
	return typedCall[Out](ctx, n, codec.CBOR(), peer, op, in, opts)
}

// HandleStreamJSON is HandleJSON for a handler that yields any number of values. Each is
// sent as a chunk, and ends in a newline, so the whole reply is JSON Lines.
func HandleStreamJSON[In, Out any](n *Node, op string, h func(context.Context, *Request, In) iter.Seq2[Out, error], opts ...OpOption) {
	n.Handle(op, streamHandler(codec.JSON(), h), opts...)
}

// HandleStreamCBOR is HandleStreamJSON for CBOR.
func HandleStreamCBOR[In, Out any](n *Node, op string, h func(context.Context, *Request, In) iter.Seq2[Out, error], opts ...OpOption) {
	n.Handle(op, streamHandler(codec.CBOR(), h), opts...)
}

// StreamJSON is Node.Stream for a reply that is a series of JSON values, however it was
// cut into chunks. One that does not decode ends it with ErrInvalidReply.
func StreamJSON[Out any](ctx context.Context, n *Node, peer, op string, in any, opts ...CallOption) iter.Seq2[Out, error] {
	return typedStream[Out](ctx, n, codec.JSON(), peer, op, in, opts)
}

// StreamCBOR is StreamJSON for CBOR.
func StreamCBOR[Out any](ctx context.Context, n *Node, peer, op string, in any, opts ...CallOption) iter.Seq2[Out, error] {
	return typedStream[Out](ctx, n, codec.CBOR(), peer, op, in, opts)
}

// Streaming makes a Handler of an iterator, each of whose values is a chunk.
func Streaming(h func(context.Context, *Request) iter.Seq2[[]byte, error]) Handler {
	return func(ctx context.Context, req *Request) ([]byte, error) { return nil, sendAll(req, h(ctx, req)) }
}

func sendAll(req *Request, chunks iter.Seq2[[]byte, error]) error {
	for chunk, err := range chunks {
		if err == nil {
			err = req.Send(chunk)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// decoding makes a Handler of one that takes a value.
func decoding[In any](c codec.Codec, h func(context.Context, *Request, In) ([]byte, error)) Handler {
	return func(ctx context.Context, req *Request) ([]byte, error) {
		var in In
		if err := c.Unmarshal(req.Body, &in); err != nil {
			return nil, BadRequest(fmt.Errorf("the body is not the %s that %q takes: %w", c.Name, req.Op, err))
		}
		return h(ctx, req, in)
	}
}

func typedHandler[In, Out any](c codec.Codec, h func(context.Context, *Request, In) (Out, error)) Handler {
	return decoding(c, func(ctx context.Context, req *Request, in In) ([]byte, error) {
		out, err := h(ctx, req, in)
		if err != nil {
			return nil, err
		}
		return c.Marshal(out)
	})
}

func streamHandler[In, Out any](c codec.Codec, h func(context.Context, *Request, In) iter.Seq2[Out, error]) Handler {
	return decoding(c, func(ctx context.Context, req *Request, in In) ([]byte, error) {
		return nil, sendAll(req, codec.Encode(c, h(ctx, req, in)))
	})
}

func typedCall[Out any](ctx context.Context, n *Node, c codec.Codec, peer, op string, in any, opts []CallOption) (Out, error) {
	var out, none Out
	body, err := c.Marshal(in)
	if err != nil {
		return none, caller.Unsent(peer, op, opts, err)
	}
	_, err = n.call(ctx, peer, op, body, opts, func(reply []byte, keep bool) error {
		into := &out
		if !keep {
			into = new(Out)
		}
		return c.DecodeReply(reply, into)
	})
	if err != nil {
		return none, err
	}
	return out, nil
}

func typedStream[Out any](ctx context.Context, n *Node, c codec.Codec, peer, op string, in any, opts []CallOption) iter.Seq2[Out, error] {
	return func(yield func(Out, error) bool) {
		body, err := c.Marshal(in)
		if err != nil {
			yield(*new(Out), caller.Unsent(peer, op, opts, err))
			return
		}
		opts, invalid := caller.Watch(peer, op, opts)
		codec.Decode[Out](c, n.Stream(ctx, peer, op, body, opts...), n.cfg.Limits.Body, invalid)(yield)
	}
}
