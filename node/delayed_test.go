package node_test

import (
	"context"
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

// puppet is a caller that sends whatever frame a test gives it, whenever it is told.
type puppet struct {
	link    *transport.Link
	results chan *protocol.Result
	starts  atomic.Int64
}

func (*puppet) Trusted(transport.PeerID) bool               { return true }
func (*puppet) Hello(transport.PeerID) *protocol.Hello      { return new(protocol.Hello) }
func (p *puppet) Linked(*transport.Link) transport.Receiver { return p }
func (*puppet) Closed(error)                                {}

func (p *puppet) Receive(f protocol.Frame, _ *transport.Body) {
	if r, ok := f.(*protocol.Result); ok {
		p.results <- r
	}
}

// ask returns the code of the answer, which is empty for a reply.
func (p *puppet) ask(f protocol.Frame) node.Code {
	p.link.Post(f)
	if r := <-p.results; r.Fault != nil {
		return r.Fault.Code
	}
	return ""
}

func (p *puppet) request() *protocol.Request {
	return &protocol.Request{
		ID: protocol.NewID(), Ledger: p.link.Hello().Ledger, Op: "op", Remaining: 5000, Attempt: 1, Stamp: p.link.Stamp(), Hops: 1,
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func withPuppet(t *testing.T, test func(*testing.T, *puppet)) {
	synctest.Test(t, func(t *testing.T) {
		net := sim.New(1)
		defer net.Close()
		p, identity := &puppet{results: make(chan *protocol.Result, 1)}, must(transport.NewIdentity())
		n := must(node.New(node.Config{
			Listen: []string{"10.0.0.1:4710"}, Allow: []string{identity.ID().String()}, Env: env.Env{Network: net.Endpoint("10.0.0.1")},
		}))
		defer n.Close()
		n.Handle("op", func(context.Context, *node.Request) ([]byte, error) { p.starts.Add(1); return nil, nil })
		if err := n.Start(t.Context()); err != nil {
			t.Fatal(err)
		}
		host := must(transport.Start(transport.Config{Identity: identity, Network: net.Endpoint("10.0.0.2"), Handler: p}))
		defer host.Close()
		p.link = must(host.Link(t.Context(), must(transport.ParseAddress(n.Addrs()[0]))))
		test(t, p)
	})
}

func TestDelayedRequestNeverRunsAgain(t *testing.T) {
	withPuppet(t, func(t *testing.T, p *puppet) {
		request := p.request()
		seen := make(map[node.Code]bool)
		for range 200 {
			seen[p.ask(request)] = true
			time.Sleep(time.Second)
		}
		if code := p.ask(&protocol.Attach{ID: request.ID, Ledger: request.Ledger}); code != node.ErrNotFound {
			t.Errorf("the record has outlived the test: %q", code)
		}
		if p.starts.Load() != 1 || !seen[node.ErrStale] {
			t.Errorf("%d starts, and the answers %v", p.starts.Load(), seen)
		}
	})
}

func TestTombstonesStopALateRequest(t *testing.T) {
	withPuppet(t, func(t *testing.T, p *puppet) {
		buried, cancelled := p.request(), p.request()
		p.ask(buried)
		p.link.Post(&protocol.Forget{Bury: protocol.IDs{}.Append(buried.ID)})
		p.ask(&protocol.Cancel{ID: cancelled.ID, Ledger: cancelled.Ledger, Remaining: cancelled.Remaining})
		time.Sleep(time.Second)
		if b, c := p.ask(buried), p.ask(cancelled); b != node.ErrGone || c != node.ErrCancelled || p.starts.Load() != 1 {
			t.Errorf("got %q and %q, and %d starts", b, c, p.starts.Load())
		}
	})
}
