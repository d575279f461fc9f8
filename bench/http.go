package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/bridge/web"
	"github.com/wilco-p2p/wilco/node/gateway"
)

// httpCalls posts to an echo service, directly and through a forwarded port.
func httpCalls(ctx context.Context, b *bench) error {
	for _, size := range []int{kib, 10 * kib} {
		work, samples := fmt.Sprintf("%d KiB HTTP call", size/kib), map[string][]sample{}
		for range b.rounds {
			for _, system := range []string{netHTTP, wilco, wilcoDisk} {
				s, err := b.postThrough(ctx, system, size)
				if err != nil {
					return fmt.Errorf("%s: %w", system, err)
				}
				samples[system] = append(samples[system], s)
			}
		}
		p50 := func(system string) float64 { return float64(medianOf(samples[system]).P50) / float64(time.Millisecond) }
		goal := map[int]target{kib: atMost(0.6)}[size]
		b.note(work, "p50, direct", p50(netHTTP), " ms", target{})
		b.note(work, "added by two nodes, memory ledger", p50(wilco)-p50(netHTTP), " ms", goal)
		b.note(work, "added by two nodes, ledger on disk", p50(wilcoDisk)-p50(netHTTP), " ms", target{})
	}
	return nil
}

// postThrough starts each hop in front of the one before, and measures one client.
func (b *bench) postThrough(ctx context.Context, system string, size int) (sample, error) {
	s, err := b.newSetup(system)
	if err != nil {
		return sample{}, err
	}
	hops := []string{"http-service", "http-node", "http-port"}
	if system == netHTTP {
		hops = hops[:1]
	}
	for _, role := range hops {
		hop, err := b.start(ctx, launch{role: role, args: s, label: system}, &s.Addr)
		if err != nil {
			return sample{}, err
		}
		defer hop.stop()
	}
	s.System = netHTTP
	return b.put(ctx, load{Setup: s, Size: size, Callers: 1, Duration: b.cell}, "")
}

func beHTTPService(ctx context.Context, s setup, say func(any)) error {
	return serveInTheClear(ctx, s, http.HandlerFunc(echoHTTP), say)
}

// beHTTPNode is wilco serve --http.
func beHTTPNode(ctx context.Context, s setup, say func(any)) error {
	service, err := web.NewService(web.ServiceConfig{URL: s.Addr})
	if err != nil {
		return err
	}
	defer service.Close()
	return serveOps(ctx, s, map[string]node.Handler{"web": service.Handle}, func(addr string) { say(addr) })
}

// beHTTPPort is wilco forward.
func beHTTPPort(ctx context.Context, s setup, say func(any)) error {
	c, err := newWilcoCaller(ctx, s, node.Config{Dir: s.CallerDir, CallOnly: true})
	if err != nil {
		return err
	}
	defer c.Close()
	return serveInTheClear(ctx, s, &web.Forwarder{Caller: gateway.New(gateway.Config{Node: c.Node}), Peer: c.peer, Op: "web"}, say)
}

func serveInTheClear(ctx context.Context, s setup, h http.Handler, say func(any)) error {
	listener, err := net.Listen("tcp", s.listenAddr())
	if err != nil {
		return err
	}
	say("http://" + listener.Addr().String())
	return serveUntil(ctx, listener, h)
}
