package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"sync/atomic"
	"time"

	"github.com/wilco-p2p/wilco/node"
)

type soakMember struct{ Dir, ID, Listen string }

type soakArgs struct {
	Members []soakMember
	Self    int
}

// beSoaker serves, and keeps both other members busy. Keys last a minute, so
// that the ledger reaches its steady size within the run.
func beSoaker(ctx context.Context, args soakArgs, say func(any)) error {
	self := args.Members[args.Self]
	var others []string
	for _, m := range args.Members {
		if m != self {
			others = append(others, m.ID+"@"+m.Listen)
		}
	}
	n, err := node.New(node.Config{
		Dir: self.Dir, Listen: []string{self.Listen}, Allow: others,
		Limits: node.Limits{KeyRetention: time.Minute}, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	defer n.Close()
	for op, h := range basicOps() {
		n.Handle(op, h)
	}
	n.Handle("onward", func(ctx context.Context, req *node.Request) ([]byte, error) {
		return n.Call(ctx, others[rand.N(2)], "echo", req.Body, node.Step("echo"))
	}, node.Idempotent())
	if err := n.Start(ctx); err != nil {
		return err
	}
	say("ready")

	var done, interrupted, failed, wrong atomic.Int64
	for _, peer := range others {
		for _, w := range soakWork(wilcoCaller{n, peer}) {
			go func() {
				for call := w(); ctx.Err() == nil; sleep(ctx, rand.N(200*time.Millisecond)) {
					ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
					switch err := call(ctx); {
					case err == nil:
						done.Add(1)
					case interruptedAnywhere(err):
						interrupted.Add(1)
					case errors.As(err, new(*node.Error)):
						failed.Add(1)
						fmt.Fprintln(os.Stderr, "failed:", err)
					default:
						wrong.Add(1)
					}
					cancel()
				}
			}()
		}
	}
	for sleep(ctx, soakTick); ctx.Err() == nil; sleep(ctx, soakTick) {
		levels, err := readLevels(self.Dir)
		if err != nil {
			return err
		}
		say(vitals{done.Load(), interrupted.Load(), failed.Load(), wrong.Load(), levels})
	}
	return nil
}

func interruptedAnywhere(err error) bool {
	e, ok := errors.AsType[*node.Error](err)
	return ok && (e.Code == node.ErrInterrupted || e.Origin != nil && e.Origin.Code == node.ErrInterrupted)
}

// echoFunc is a caller.
type echoFunc func(context.Context, []byte) ([]byte, error)

func (f echoFunc) echo(ctx context.Context, body []byte) ([]byte, error) { return f(ctx, body) }

// soakWork is small, large, keyed and chained calls, streams, sends and cancels.
func soakWork(c wilcoCaller) []work {
	keyed := func(ctx context.Context, body []byte) ([]byte, error) {
		return c.Call(ctx, c.peer, "echo", body, node.Key(fmt.Sprint(rand.Uint64())))
	}
	chained := func(ctx context.Context, body []byte) ([]byte, error) { return c.Call(ctx, c.peer, "onward", body) }
	sent := func(ctx context.Context, body []byte) ([]byte, error) {
		id, err := c.Send(ctx, c.peer, "echo", body, node.SendTimeout(time.Minute))
		if err != nil {
			return nil, err
		}
		status, err := c.Result(ctx, node.Query{ID: id, Wait: true})
		if err == nil && status.Err != nil {
			err = status.Err
		}
		return status.Reply, errors.Join(err, c.Resolve(ctx, node.Resolution{ID: id, Decision: node.ResolveDismiss}))
	}
	cancelled := func(ctx context.Context) error {
		ctx, cancel := context.WithCancel(ctx)
		defer time.AfterFunc(rand.N(100*time.Millisecond), cancel).Stop()
		if _, err := c.Call(ctx, c.peer, "sleep", []byte("50ms")); !errors.Is(err, node.ErrCancelled) {
			return err
		}
		return nil
	}
	return []work{
		echoing(c, 128), echoing(c, 32*kib), echoing(echoFunc(keyed), kib), echoing(echoFunc(chained), 128),
		echoing(echoFunc(sent), kib), streaming(c, 200, 32), func() func(context.Context) error { return cancelled },
	}
}
