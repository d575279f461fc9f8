package node_test

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/internal/env"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
	"github.com/wilco-p2p/wilco/transport/sim"
)

// vandal is a receiver that does as each request's operation says.
type vandal struct {
	ledger   node.ID
	link     *transport.Link
	requests *atomic.Int64
}

func (vandal) Trusted(transport.PeerID) bool                 { return true }
func (v vandal) Hello(transport.PeerID) *protocol.Hello      { return &protocol.Hello{Ledger: v.ledger} }
func (v vandal) Linked(l *transport.Link) transport.Receiver { v.link = l; return v }
func (vandal) Closed(error)                                  {}

func (v vandal) Receive(f protocol.Frame, _ *transport.Body) {
	r, ok := f.(*protocol.Request)
	if !ok {
		return
	}
	v.requests.Add(1)
	result := &protocol.Result{ID: r.ID, Attempt: r.Attempt}
	switch r.Op {
	case "malformed":
		result.Fault = &protocol.Fault{Code: "nonsense", Ran: node.RanNo}
	case "empty-chunk":
		v.link.Post(&protocol.Chunk{ID: r.ID, Run: 1})
		return
	case "found-truncated":
		v.link.Close(errors.Join(protocol.Violation, errors.New("a stream ended in the middle of a frame")))
	case "found-oversized":
		v.link.Close(errors.Join(protocol.TooLarge, errors.New("a length is over the limit")))
	}
	v.link.Post(result)
}

// Package transport's tests make these breaches byte by byte.
func TestBreachOfTheWireFormatFailsItsCallAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		net := sim.New(1)
		defer net.Close()
		v := vandal{ledger: protocol.NewID(), requests: new(atomic.Int64)}
		host := must(transport.Start(transport.Config{
			Identity: must(transport.NewIdentity()), Listen: []string{"10.0.0.1:4710"}, Network: net.Endpoint("10.0.0.1"), Handler: v,
		}))
		defer host.Close()
		n := must(node.New(node.Config{Env: env.Env{Network: net.Endpoint("10.0.0.2")}}))
		defer n.Close()
		check(n.Start(t.Context()))
		peer := host.ID().String() + "@10.0.0.1:4710"
		for op, code := range map[string]node.Code{
			"malformed": node.ErrProtocol, "empty-chunk": node.ErrProtocol, "found-truncated": node.ErrProtocol, "found-oversized": node.ErrTooLarge,
		} {
			v.requests.Store(0)
			began := time.Now()
			_, err := n.Call(t.Context(), peer, op, nil)
			if wantError(t, err, code, node.RanUnknown); v.requests.Load() != 1 || time.Since(began) > 200*time.Millisecond {
				t.Errorf("%s: %d requests in %v", op, v.requests.Load(), time.Since(began))
			}
			must(n.Call(t.Context(), peer, "behave", nil))
		}
	})
}
