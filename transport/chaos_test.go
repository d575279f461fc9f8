package transport

import (
	"bytes"
	"context"
	"flag"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport/sim"
)

var seeds = flag.Uint64("seeds", 12, "how many seeds of random faults to try")

func TestRandomFaultsDamageNoFrameAndLeaveNothingStuck(t *testing.T) {
	for seed := range *seeds {
		simulate(t, func(w world) {
			w.Network = sim.New(seed)
			w.Carry(sim.Protocols(1 + seed%3))
			w.Set(sim.Conditions{Latency: latency, Jitter: latency, Loss: 0.1})
			random := rand.New(rand.NewPCG(seed, 0))
			ips := []string{ipA, ipB}
			live := []*process{w.start(ipA), w.start(ipB)}
			all := []*process{live[0], live[1]}
			var senders sync.WaitGroup
			for range 60 {
				i := random.IntN(2)
				from, to := live[i], live[1-i]
				switch random.IntN(12) {
				case 0:
					w.Partition(ipA, ipB)
				case 1, 2:
					w.HealAll()
				case 3:
					from.kill()
					live[i] = w.start(ips[i], as(from))
					all = append(all, live[i])
				default:
					body := pattern(random.IntN(3 * protocol.MaxSmallBody))
					senders.Go(func() { sendIfPossible(w, from, to, body) })
				}
				time.Sleep(time.Duration(random.IntN(500)) * time.Millisecond)
			}
			senders.Wait()
			w.HealAll()
			w.Set(sim.Conditions{Latency: latency})
			time.Sleep(2 * idleDeadAfter)
			must(live[0].linkTo(live[1]).Ping(w.Context()))
			for _, p := range all {
				check(w, p.Close())
				checkNothingDamaged(w, p)
			}
		})
	}
}

func sendIfPossible(w world, from, to *process, body []byte) {
	l, err := from.Link(context.Background(), to.address())
	if err == nil {
		err = l.Send(context.Background(), chunk(protocol.NewID(), len(body)), body)
	}
	if err == nil {
		_, err = l.Ping(context.Background())
	}
	if err != nil {
		wantError(w, err, protocol.Unreachable)
	}
}

func checkNothingDamaged(w world, p *process) {
	for len(p.got) > 0 {
		if d := <-p.got; d.err == nil && !bytes.Equal(d.body, pattern(int(d.frame.(*protocol.Chunk).Seq))) {
			w.Error("a body was damaged")
		}
	}
	for len(p.linked) > 0 {
		err, _ := p.closings.Load(<-p.linked)
		wantError(w, err.(error), protocol.Unreachable)
	}
	if len(p.peers)+len(p.dials)+len(p.strangers) != 0 {
		w.Errorf("a closed host holds %v, %v and %v", p.peers, p.dials, p.strangers)
	}
}
