package node_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/internal/env"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
	"github.com/wilco-p2p/wilco/transport/sim"
)

// oracle is a receiver whose answers a script gives, in orders that a real one
// comes to only by chance.
type oracle struct {
	ledger node.ID
	// script is given the questions, numbered from 1.
	script func(n int, a *answerer)
	asked  int
}

// answerer answers one question.
type answerer struct {
	*oracle
	link  *transport.Link
	id    node.ID
	asker uint64
}

func (*oracle) Trusted(transport.PeerID) bool            { return true }
func (o *oracle) Hello(transport.PeerID) *protocol.Hello { return &protocol.Hello{Ledger: o.ledger} }
func (*answerer) Closed(error)                           {}

func (o *oracle) Linked(l *transport.Link) transport.Receiver { return &answerer{oracle: o, link: l} }

func (a *answerer) Receive(f protocol.Frame, _ *transport.Body) {
	switch f := f.(type) {
	case *protocol.Request:
		a.id, a.asker = f.ID, f.Asker
	case *protocol.Attach:
		a.id, a.asker = f.ID, f.Asker
	default:
		return
	}
	a.asked++
	a.script(a.asked, a)
}

func (a *answerer) accept() { a.link.Post(&protocol.Accepted{ID: a.id, Asker: a.asker}) }

func (a *answerer) chunk(seq uint64, text string) {
	_ = a.link.Send(context.Background(), &protocol.Chunk{ID: a.id, Asker: a.asker, Run: 1, Seq: seq}, []byte(text))
}

func (a *answerer) reply(chunks uint64) {
	a.link.Post(&protocol.Result{ID: a.id, Asker: a.asker, Chunks: chunks, Run: uint32(min(chunks, 1))})
}

func (a *answerer) fault(attempt uint64, code node.Code, ran node.Ran) {
	a.link.Post(&protocol.Result{ID: a.id, Asker: a.asker, Attempt: attempt, Fault: protocol.Faultf(code, ran, "as scripted")})
}

// callOracle makes one call, with a minute to spare.
func callOracle(t *testing.T, script func(int, *answerer), check func(t *testing.T, reply string, err error)) {
	synctest.Test(t, func(t *testing.T) {
		net := sim.New(1)
		defer net.Close()
		host := must(transport.Start(transport.Config{
			Identity: must(transport.NewIdentity()), Listen: []string{"10.0.0.2:4710"}, Network: net.Endpoint("10.0.0.2"),
			Handler: &oracle{ledger: protocol.NewID(), script: script},
		}))
		defer host.Close()
		n := must(node.New(node.Config{Listen: []string{"10.0.0.1:4710"}, Env: env.Env{Network: net.Endpoint("10.0.0.1")}}))
		defer n.Close()
		if err := n.Start(t.Context()); err != nil {
			t.Fatal(err)
		}
		reply, err := n.Call(timeout(t, time.Minute), host.ID().String()+"@10.0.0.2:4710", "op", nil)
		check(t, string(reply), err)
	})
}

func replies(want string) func(*testing.T, string, error) {
	return func(t *testing.T, reply string, err error) {
		if reply != want || err != nil {
			t.Errorf("got %q, %v; want %q", reply, err, want)
		}
	}
}

func TestResultThatOvertookLostChunksIsNotTheLastWord(t *testing.T) {
	for code, ran := range map[node.Code]node.Ran{
		node.ErrInterrupted: node.RanUnknown, node.ErrGone: node.RanYes, node.ErrDenied: node.RanYes,
	} {
		callOracle(t, func(n int, a *answerer) {
			if n > 1 {
				a.fault(0, code, ran)
				return
			}
			a.accept()
			a.reply(1)
			time.AfterFunc(100*time.Millisecond, func() { a.link.Close(protocol.Unreachable) })
		}, func(t *testing.T, _ string, err error) { wantError(t, err, code, ran) })
	}
}

func TestAttemptsAnsweredOutOfOrderLeaveNoCallWaiting(t *testing.T) {
	for name, answer := range map[string]func(*answerer){
		"both refused":                      func(a *answerer) { a.fault(2, node.ErrBusy, node.RanNo); a.fault(1, node.ErrBusy, node.RanNo) },
		"the first took the second's place": func(a *answerer) { a.accept(); a.fault(1, node.ErrBusy, node.RanNo) },
	} {
		t.Run(name, func(t *testing.T) {
			callOracle(t, func(n int, a *answerer) {
				if n == 2 {
					answer(a)
				} else if n > 2 {
					a.reply(0)
				}
			}, replies(""))
		})
	}
}

func TestLateCopyOfAQuestionDoesNotEndItsStream(t *testing.T) {
	callOracle(t, func(n int, a *answerer) {
		switch n {
		case 2: // The first attempt streams. The second finds that chunk 0 has been read and dropped.
			a.chunk(0, "head ")
			a.fault(2, node.ErrGone, node.RanYes)
		case 3:
			a.chunk(1, "tail")
			a.reply(2)
		}
	}, replies("head tail"))
}
