package main

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
)

// pinger is one run of wilco ping.
type pinger struct {
	*app
	peer              string
	count             uint
	interval, timeout time.Duration
	asJSON            bool

	summary      pingSummary
	sum, squares float64
}

type pingSummary struct {
	Sent     uint    `json:"sent"`
	Received uint    `json:"received"`
	Min      float64 `json:"min_ms"`
	Avg      float64 `json:"avg_ms"`
	Max      float64 `json:"max_ms"`
	Mdev     float64 `json:"mdev_ms"`
}

func (a *app) pingCommand() *cobra.Command {
	p := &pinger{app: a, interval: time.Second, timeout: time.Minute}
	cmd := &cobra.Command{
		Use:               "ping PEER",
		Short:             "Measure the round trip to a peer, and see whether it trusts this node",
		Long:              "Measure the round trip to a peer, and see whether it trusts this node.\nThe exit status is 0 if any ping was answered, and otherwise 3.",
		Example:           "  wilco ping 12D3KooW…@10.0.0.7:4710\n  wilco ping research -c 1 --json",
		Args:              arguments,
		ValidArgsFunction: a.completePeer,
		RunE: func(cmd *cobra.Command, args []string) error {
			p.peer = args[0]
			return a.withClient(cmd.Context(), anyNode, func(c *client) error { return p.run(cmd.Context(), c) })
		},
	}
	flags := cmd.Flags()
	flags.UintVarP(&p.count, "count", "c", 4, "stop after `N` pings; 0 goes on until Ctrl-C")
	flags.VarP(duration{&p.interval}, "interval", "i", "the time between pings")
	flags.VarP(duration{&p.timeout}, "timeout", "W", "the longest wait for each answer; a dead peer is noticed sooner")
	flags.BoolVar(&p.asJSON, "json", false, "print a line of JSON for each ping, and one for the summary")
	return cmd
}

func (p *pinger) run(ctx context.Context, c *client) error {
	var last error = &node.Error{Code: node.ErrCancelled, Ran: node.RanNo, Peer: p.peer, Message: "interrupted before any answer"}
	for {
		begun := time.Now()
		pong, err := c.Ping(ctx, p.peer, p.timeout)
		if ctx.Err() != nil {
			break
		}
		if errors.Is(err, node.ErrBadRequest) || errors.Is(err, node.ErrWrongPeer) && p.summary.Sent == 0 {
			return err
		}
		if err := p.record(pong, err); err != nil {
			return err
		}
		last = err
		if p.summary.Sent == p.count || !pause(ctx, p.interval-time.Since(begun)) {
			break
		}
	}
	if err := p.summarize(); err != nil || p.summary.Received > 0 {
		return err
	}
	return advise(last, "Check that wilco serve is running there, and that its UDP or TCP port is open.")
}

func (p *pinger) record(pong gateway.Pong, failure error) error {
	s := &p.summary
	s.Sent++
	if s.Sent == 1 && !p.asJSON {
		p.printf("PING %s", p.peer)
	}
	if failure != nil {
		problem := gateway.ProblemOf(failure)
		if p.asJSON {
			return p.printJSON(map[string]any{"seq": s.Sent, "error": problem})
		}
		p.printf("no answer: seq=%d %s: %s", s.Sent, problem.Code, problem.Detail)
		return nil
	}
	p.add(float64(pong.RTT))
	if p.asJSON {
		return p.printJSON(map[string]any{"seq": s.Sent, "pong": pong})
	}
	p.printf("pong from %s: seq=%d time=%.3f ms %s", pong.Addr, s.Sent, pong.RTT, pongStatus(pong))
	return nil
}

func (p *pinger) add(rtt float64) {
	s := &p.summary
	s.Received++
	if s.Received == 1 {
		s.Min = rtt
	}
	p.sum, p.squares = p.sum+rtt, p.squares+rtt*rtt
	s.Min, s.Max, s.Avg = min(s.Min, rtt), max(s.Max, rtt), p.sum/float64(s.Received)
	s.Mdev = math.Sqrt(max(p.squares/float64(s.Received)-s.Avg*s.Avg, 0))
}

func pongStatus(pong gateway.Pong) string {
	trust := "does not trust us"
	if pong.Trusted {
		trust = "trusts us"
	}
	if pong.Draining {
		trust += ", shutting down"
	}
	return "(" + pathText(pong.Relayed) + ", " + trust + ")"
}

func (p *pinger) summarize() error {
	s := p.summary
	if p.asJSON {
		return p.printJSON(map[string]any{"summary": s})
	}
	p.printf("--- %s ping statistics ---", p.peer)
	p.printf("%d sent, %d received, %.0f%% loss", s.Sent, s.Received, 100*float64(s.Sent-s.Received)/float64(max(s.Sent, 1)))
	if s.Received > 0 {
		p.printf("rtt min/avg/max/mdev = %.3f/%.3f/%.3f/%.3f ms", s.Min, s.Avg, s.Max, s.Mdev)
	}
	return nil
}
