package main

import (
	"context"
	"errors"
	"sync/atomic"
	"syscall"

	"github.com/wilco-p2p/wilco/node"
)

const (
	gigabyteCuts   = 5
	gigabyteChunk  = 256 * kib
	gigabyteChunks = 1024 * mib / gigabyteChunk
)

// gigabyte streams 1 GiB, and checks every chunk. Five times on the way it
// freezes the receiver until the caller has given up on the link.
func gigabyte(ctx context.Context, b *bench) error {
	const work = "1 GiB reply, cut five times"
	server, err := b.serveNew(ctx, wilcoDisk)
	if err != nil {
		return err
	}
	defer server.stop()
	var cuts float64
	caller, err := b.start(ctx, launch{role: "fetch", args: fetch{server.setup, server.cmd.Process.Pid}}, &cuts)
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

type fetch struct {
	Setup    setup
	Receiver int // its process ID
}

// freezer is a caller that stops the receiver's process at even steps of a stream.
type freezer struct {
	wilcoCaller
	receiver int
}

func (f freezer) stream(ctx context.Context, count, size int, each func([]byte)) error {
	read := 0
	return f.wilcoCaller.stream(ctx, count, size, func(chunk []byte) {
		if read++; read%(count/(gigabyteCuts+1)+1) == 0 {
			_ = syscall.Kill(f.receiver, syscall.SIGSTOP)
		}
		each(chunk)
	})
}

// fetchGigabyte says how many links it lost, once the whole reply has come.
func fetchGigabyte(ctx context.Context, f fetch, say func(any)) error {
	c, err := newWilcoCaller(ctx, f.Setup, node.Config{Dir: f.Setup.CallerDir, CallOnly: true})
	if err != nil {
		return err
	}
	defer c.Close()
	var cuts atomic.Int64
	c.Observe(func(e node.Event) {
		if e.Kind == node.EventUnlinked {
			cuts.Add(1)
			_ = syscall.Kill(f.Receiver, syscall.SIGCONT)
		}
	})
	if err := streaming(freezer{c, f.Receiver}, gigabyteChunks, gigabyteChunk)()(ctx); err != nil {
		return err
	}
	say(cuts.Load())
	<-ctx.Done()
	return nil
}
