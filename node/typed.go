package node

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"

	"github.com/fxamacker/cbor/v2"
)

// codec turns values into bodies and back.
type codec struct {
	name      string
	marshal   func(any) ([]byte, error)
	unmarshal func([]byte, any) error
}

func jsonCodec() codec { return codec{"JSON", json.Marshal, json.Unmarshal} }

// cborCodec sorts map keys, so that equal values make equal bodies and a key
// that is used again is no conflict.
func cborCodec() codec { return codec{"CBOR", sortedCBOR.Marshal, cbor.Unmarshal} }

var sortedCBOR, _ = cbor.EncOptions{Sort: cbor.SortCoreDeterministic, Time: cbor.TimeRFC3339Nano}.EncMode()

// HandleJSON is Node.Handle for JSON bodies. One that does not decode is ErrBadRequest.
func HandleJSON[In, Out any](n *Node, op string, h func(context.Context, *Request, In) (Out, error), opts ...OpOption) {
	n.Handle(op, typedHandler(jsonCodec(), h), opts...)
}

// HandleCBOR is HandleJSON for CBOR.
func HandleCBOR[In, Out any](n *Node, op string, h func(context.Context, *Request, In) (Out, error), opts ...OpOption) {
	n.Handle(op, typedHandler(cborCodec(), h), opts...)
}

// CallJSON is Node.Call for JSON bodies. A reply that does not decode is ErrInvalidReply.
func CallJSON[Out any](ctx context.Context, n *Node, peer, op string, in any, opts ...CallOption) (Out, error) {
	return typedCall[Out](ctx, n, jsonCodec(), peer, op, in, opts)
}

// CallCBOR is CallJSON for CBOR.
func CallCBOR[Out any](ctx context.Context, n *Node, peer, op string, in any, opts ...CallOption) (Out, error) {
	return typedCall[Out](ctx, n, cborCodec(), peer, op, in, opts)
}

// Streaming makes a Handler of an iterator, each of whose values is a chunk.
func Streaming(h func(context.Context, *Request) iter.Seq2[[]byte, error]) Handler {
	return func(ctx context.Context, req *Request) ([]byte, error) {
		for chunk, err := range h(ctx, req) {
			if err == nil {
				err = req.Send(chunk)
			}
			if err != nil {
				return nil, err
			}
		}
		return nil, nil
	}
}

func typedHandler[In, Out any](c codec, h func(context.Context, *Request, In) (Out, error)) Handler {
	return func(ctx context.Context, req *Request) ([]byte, error) {
		var in In
		if err := c.unmarshal(req.Body, &in); err != nil {
			return nil, BadRequest(fmt.Errorf("the body is not the %s that %q takes: %w", c.name, req.Op, err))
		}
		out, err := h(ctx, req, in)
		if err != nil {
			return nil, err
		}
		return c.marshal(out)
	}
}

func typedCall[Out any](ctx context.Context, n *Node, with codec, peer, op string, in any, opts []CallOption) (Out, error) {
	var out, none Out
	body, err := with.marshal(in)
	if err != nil {
		return none, &Error{Code: ErrBadRequest, Ran: RanNo, Message: err.Error(), Peer: peer, Op: op}
	}
	_, failure := n.caller.CallDecoding(ctx, peer, op, body, opts, func(reply []byte, keep bool) error {
		into := &out
		if !keep {
			into = new(Out)
		}
		if err := with.unmarshal(reply, into); err != nil {
			return fmt.Errorf("the reply is not the %s that was expected: %w", with.name, err)
		}
		return nil
	})
	if failure != nil {
		return none, failure
	}
	return out, nil
}
