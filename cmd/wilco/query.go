package main

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
)

// queryFlags are the flags of a command that asks for a request's status.
type queryFlags struct {
	node.Query
	timeout time.Duration
	asJSON  bool
}

func (f *queryFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.Peer, "peer", "", "ask this `PEER` or group, for a request that is not in the outbox")
	flags.StringVar(&f.Key, "key", "", "name the request by its `KEY` and --op, in place of its ID")
	flags.StringVar(&f.Op, "op", "", "the request's `OP`")
	flags.BoolVar(&f.Wait, "wait", false, "wait until the request is over")
	flags.Var(duration{&f.timeout}, "timeout", "stop waiting after this long; the request goes on")
	flags.BoolVar(&f.asJSON, "json", false, "print one JSON object, with the state and the reply or the error")
}

func underWay(s *gateway.RequestStatus) bool {
	return s.State == node.StateQueued || s.State == node.StateRunning
}

type queryFunc func(*gateway.Client, context.Context, node.Query) (gateway.RequestStatus, error)

// ask gets a request's status. With --wait it keeps asking while the local node restarts.
func (a *app) ask(ctx context.Context, f *queryFlags, args []string, ask queryFunc) (s gateway.RequestStatus, err error) {
	if err := f.name(args); err != nil {
		return s, err
	}
	if f.timeout > 0 {
		var stop context.CancelFunc
		ctx, stop = context.WithTimeout(ctx, f.timeout)
		defer stop()
	}
	peek, answered := f.Query, false
	peek.Wait = false
	once := func(c *client) (err error) {
		if !answered {
			if s, err = ask(c.Client, ctx, peek); err != nil || !underWay(&s) && !s.Asking {
				return err
			}
			answered = true
			if s.Direction == node.Outboxed {
				a.noteIfNotServing(c)
			}
		}
		if f.Wait {
			s, err = c.Result(ctx, f.Query)
		}
		return err
	}
	for {
		err = a.withDir(ctx, once)
		if !answered || !errors.Is(err, node.ErrClosed) || errors.Is(err, node.ErrDirHeld) || !pause(ctx, 200*time.Millisecond) {
			return s, a.unanswered(err, &f.Query)
		}
	}
}

func (f *queryFlags) name(args []string) (err error) {
	f.Peer = strings.TrimSpace(f.Peer)
	switch {
	case (len(args) == 0) == (f.Key == ""):
		return usagef("name the request either by its ID, or by --op and --key")
	case f.Key != "" && f.Op == "":
		return usagef("--key needs --op")
	case f.Key == "":
		f.ID, err = parseID(args[0])
	}
	return err
}

// unanswered is the failure of a status query, which says nothing about the request itself.
func (a *app) unanswered(err error, q *node.Query) error {
	e, ok := errors.AsType[*node.Error](err)
	if !ok || errors.Is(err, node.ErrDirHeld) || statusOf(err) == exitUsage {
		return err
	}
	e.Ran, e.ID = node.RanUnknown, cmp.Or(e.ID, q.ID)
	switch {
	case e.Code == node.ErrNotFound && q.Peer == "":
		return advise(err, "Add --peer PEER, or see what is unfinished: %s", a.commandLine("requests"))
	case e.Code == node.ErrNotFound:
		return advise(err, "That proves nothing: a call without --key is forgotten soon after it ends. Check the work's effects.")
	case e.Code == node.ErrDeadline, e.Code == node.ErrCancelled:
		return advise(err, "Only the waiting has stopped, not the request.")
	}
	return advise(err, "%s", a.remedy(e))
}
