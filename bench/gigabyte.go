package main

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/wilco-p2p/wilco/node"
)

const (
	gigabyteCuts  = 5
	gigabyteChunk = 256 * kib
)

// gigabyte streams 1 GiB through a UDP proxy that goes dark five times, for
// longer than liveness allows. Every chunk is checked.
func gigabyte(ctx context.Context, b *bench) error {
	const work = "1 GiB reply, cut five times"
	server, err := b.serveNew(ctx, wilcoDisk)
	if err != nil {
		return err
	}
	defer server.stop()
	id, at, err := splitAddr(server.Addr)
	if err != nil {
		return err
	}
	proxy, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return err
	}
	defer proxy.Close()
	go forwardWithOutages(proxy, at)
	s := server.setup
	s.Addr = id + "@" + proxy.LocalAddr().String()
	var cuts float64
	caller, err := b.start(ctx, launch{role: "fetch", args: s}, &cuts)
	if err != nil {
		return err
	}
	defer caller.stop()
	ours, err1 := caller.usage()
	theirs, err2 := server.usage()
	b.note(work, "links lost on the way", cuts, "", atLeast(gigabyteCuts))
	b.note(work, "peak memory, caller", ours.peak, " MiB", atMost(150))
	b.note(work, "peak memory, receiver", theirs.peak, " MiB", atMost(150))
	return errors.Join(err1, err2)
}

// forwardWithOutages relays between the server and whoever else last spoke.
func forwardWithOutages(proxy *net.UDPConn, server netip.AddrPort) {
	var client netip.AddrPort
	var darkUntil time.Time
	carried, cuts := 0, 0
	for packet := make([]byte, 64*kib); ; {
		n, from, err := proxy.ReadFromUDPAddrPort(packet)
		if err != nil {
			return
		}
		if time.Now().Before(darkUntil) {
			continue
		}
		to := client
		if from != server {
			client, to = from, server
		}
		_, _ = proxy.WriteToUDPAddrPort(packet[:n], to)
		if carried += n; carried > 1024*mib/(gigabyteCuts+1) && cuts < gigabyteCuts {
			carried, cuts, darkUntil = 0, cuts+1, time.Now().Add(2500*time.Millisecond)
		}
	}
}

// fetchGigabyte says how many links it lost, once the whole reply has come.
func fetchGigabyte(ctx context.Context, s setup, say func(any)) error {
	// With no address book, it learns no way around the proxy.
	c, err := newWilcoCaller(ctx, s, node.Config{Dir: s.CallerDir, CallOnly: true})
	if err != nil {
		return err
	}
	defer c.Close()
	var cuts atomic.Int64
	c.Observe(func(e node.Event) {
		if e.Kind == node.EventUnlinked {
			cuts.Add(1)
		}
	})
	if err := streaming(c, 1024*mib/gigabyteChunk, gigabyteChunk)()(ctx); err != nil {
		return err
	}
	say(cuts.Load())
	<-ctx.Done()
	return nil
}
