package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/wilco-p2p/wilco/node"
)

const crowdSize = 1000

// manyPeers measures one node while a thousand others, in one process, stay linked to it.
func manyPeers(ctx context.Context, b *bench) error {
	const work, watch = "1,000 connected peers", 30 * time.Second
	s, err := b.newSetup(wilco)
	if err != nil {
		return err
	}
	for i := range crowdSize {
		id, err := node.Identify(filepath.Join(s.CallerDir, strconv.Itoa(i)))
		if err != nil {
			return err
		}
		s.Callers = append(s.Callers, id)
	}
	server, err := b.serve(ctx, s, "")
	if err != nil {
		return err
	}
	defer server.stop()
	crowd, err := b.start(ctx, launch{role: "crowd", args: server.setup}, new(string))
	if err != nil {
		return err
	}
	defer crowd.stop()
	sleep(ctx, 2*time.Second)
	before, err1 := server.usage()
	sleep(ctx, watch)
	after, err2 := server.usage()
	var linked float64
	if err := errors.Join(err1, err2, crowd.stdin.Close(), crowd.hear(&linked)); err != nil {
		return err
	}
	b.note(work, "still linked", linked, "", atLeast(crowdSize))
	b.note(work, "peak memory", after.peak, " MiB", atMost(300))
	b.note(work, "idle CPU, of a core", 100*(after.cpu-before.cpu).Seconds()/watch.Seconds(), "%", atMost(2))
	return nil
}

// beCrowd says when all have made a call and, at the end, how many kept their links.
func beCrowd(ctx context.Context, s setup, say func(any)) error {
	var lost atomic.Int64
	for i := range crowdSize {
		c, err := newWilcoCaller(ctx, s, node.Config{Dir: filepath.Join(s.CallerDir, strconv.Itoa(i)), CallOnly: true})
		if err != nil {
			return err
		}
		c.Observe(func(e node.Event) {
			if e.Kind == node.EventUnlinked {
				lost.Add(1)
				fmt.Fprintln(os.Stderr, "unlinked:", e.Err)
			}
		})
		if _, err := c.echo(ctx, nil); err != nil {
			return err
		}
	}
	say("linked")
	<-ctx.Done()
	say(crowdSize - lost.Load())
	return nil
}
