// Pipeline runs orchestrator → research → writer on loopback, and shows that
// when research stalls the pipeline still answers in time, and says how.
//
//	go run ./examples/pipeline
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync/atomic"
	"time"

	"github.com/wilco-p2p/wilco/node"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	loopback := []string{"127.0.0.1:0"}
	user, err1 := node.New(node.Config{})
	research, err2 := node.New(node.Config{Listen: loopback})
	writer, err3 := node.New(node.Config{Listen: loopback})
	orchestrator, err4 := node.New(node.Config{
		Listen: loopback,
		// However slow research is, it ties up at most 8 calls here.
		Pools: map[string]node.Pool{"research": {Concurrency: 8, Queue: 8}},
		Routes: []node.Route{{Op: "search", Options: []node.CallOption{
			node.Through("research"),
			node.Share(0.4), // leaves the writer its time
			node.Fallbacks(node.LastGood(time.Hour), node.Static([]byte("no sources"))),
		}}},
	})
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return err
	}

	var stalled atomic.Bool
	research.Handle("search", func(ctx context.Context, req *node.Request) ([]byte, error) {
		if stalled.Load() {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		return fmt.Appendf(nil, "3 papers on %s", req.Body), nil
	}, node.Idempotent())

	writer.Handle("write", func(_ context.Context, req *node.Request) ([]byte, error) {
		return fmt.Appendf(nil, "a report from %s", req.Body), nil
	})

	orchestrator.Handle("report", func(ctx context.Context, req *node.Request) ([]byte, error) {
		var mark node.Degraded // if it is set, this handler's own reply is marked too
		notes, err := orchestrator.Call(ctx, research.Addrs()[0], "search", req.Body, node.AcceptDegraded(&mark))
		if err != nil {
			return nil, err
		}
		return orchestrator.Call(ctx, writer.Addrs()[0], "write", notes)
	})

	err := errors.Join(orchestrator.Allow(user.ID()), research.Allow(orchestrator.ID()), writer.Allow(orchestrator.ID()))
	for _, n := range []*node.Node{research, writer, orchestrator, user} {
		err = errors.Join(err, n.Start(ctx))
		defer n.Close()
	}
	ask := func(topic string, timeout time.Duration) error {
		var mark node.Degraded
		report, err := user.Call(ctx, orchestrator.Addrs()[0], "report", []byte(topic), node.Timeout(timeout), node.AcceptDegraded(&mark))
		if mark.Kind != "" {
			report = fmt.Appendf(report, " (degraded: %s, after %s)", mark.Kind, mark.Cause)
		}
		fmt.Printf("%s: %s\n", topic, report)
		return err
	}
	if err != nil {
		return err
	}
	if err := ask("tides", time.Minute); err != nil {
		return err
	}
	fmt.Println("research stalls")
	stalled.Store(true)
	return errors.Join(ask("tides", 5*time.Second), ask("comets", 5*time.Second))
}
