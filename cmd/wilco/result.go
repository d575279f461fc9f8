package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
	"github.com/wilco-p2p/wilco/protocol"
)

// queryFlags are those of a command that asks after a request.
type queryFlags struct {
	node.Query
	timeout time.Duration
	asJSON  bool
}

func (f *queryFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.Peer, "peer", "", "ask this `PEER`, for a request that is not in the outbox")
	flags.StringVar(&f.Key, "key", "", "name the request by its `KEY` and --op, in place of its ID")
	flags.StringVar(&f.Op, "op", "", "the request's `OP`")
	flags.BoolVar(&f.Wait, "wait", false, "wait until the request is over")
	flags.Var(duration{&f.timeout}, "timeout", "stop waiting after this long; the request goes on")
	flags.BoolVar(&f.asJSON, "json", false, "print one JSON object, with the state and the reply or the error")
}

func (a *app) resultCommand() *cobra.Command {
	var flags queryFlags
	cmd := &cobra.Command{
		Use:   "result [ID]",
		Short: "Print the reply to a send, or to a call on a peer",
		Long: `Print the reply to a send or, with --peer, to a call. It starts nothing.

Exit status: 0 done, 1 ran and failed, 2 usage, 3 did not run, 4 unknown or not over yet.`,
		Example: `  wilco result 5f0c… --wait
  wilco result --peer billing --op charge --key order-17`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := a.ask(cmd.Context(), &flags, args, (*gateway.Client).Result)
			if err != nil {
				return err
			}
			if flags.asJSON {
				return cmp.Or(a.printJSON(s), a.outcomeOf(&s, &flags))
			}
			return a.printReply(replyFlags{}, func(w io.Writer, _ func(gateway.Event)) (_ gateway.Info, err error) {
				if err = a.outcomeOf(&s, &flags); err == nil {
					_, err = w.Write(s.Bytes())
				}
				return gateway.Info{Degraded: s.Degraded}, err
			})
		},
	}
	flags.add(cmd)
	return cmd
}

func (a *app) cancelCommand() *cobra.Command {
	var flags queryFlags
	cmd := &cobra.Command{
		Use:   "cancel [ID]",
		Short: "Stop a send, or a call on a peer",
		Long: `Stop a send or, with --peer, a call, and say whether it ran.

Exit status: 0 it is cancelled or the cancel is on its way, 1 it was already over, 2 usage, 4 unknown.`,
		Example: `  wilco cancel 5f0c…
  wilco cancel --peer billing --op charge --key order-17 --wait`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := a.ask(cmd.Context(), &flags, args, (*gateway.Client).Cancel)
			if err != nil {
				return err
			}
			return a.printCancel(&s, &flags)
		},
	}
	flags.add(cmd)
	return cmd
}

func underWay(s *gateway.RequestStatus) bool {
	return s.State == node.StateQueued || s.State == node.StateRunning
}

type question func(*gateway.Client, context.Context, node.Query) (gateway.RequestStatus, error)

// ask waits, if it is told to, through restarts of the local node.
func (a *app) ask(ctx context.Context, f *queryFlags, args []string, ask question) (s gateway.RequestStatus, err error) {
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
			if answered = true; s.Direction == node.Outboxed {
				a.noteIfNotServing(c)
			}
		}
		if f.Wait {
			s, err = c.Result(ctx, f.Query)
		}
		return err
	}
	for {
		err = a.withStores(ctx, once)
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

func parseID(text string) (node.ID, error) {
	id, err := protocol.ParseID(text)
	if err != nil {
		return id, usageError{err}
	}
	return id, nil
}

// unanswered is the failure of a question, which tells nothing of its request.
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

// outcomeOf is nil for a request that is done.
func (a *app) outcomeOf(s *gateway.RequestStatus, f *queryFlags) error {
	switch {
	case s.State == node.StateDone:
		return nil
	case underWay(s):
		text := "request " + s.ID.String() + " is " + string(s.State)
		if s.Error != nil {
			text += "; its last attempt met " + string(s.Error.Code) + ": " + s.Error.Detail
		}
		return advise(pending{errors.New(text)}, "Wait for it: %s", a.resultLine(s.ID, f.Peer))
	}
	e := s.Error.Err()
	advice := a.remedy(e)
	switch {
	case s.Asking:
		advice += "\nThe node is still asking the peer what became of it, so look again later."
	case s.Direction == node.Outboxed && e.Ran == node.RanNo && e.Code != node.ErrCancelled && (e.Code != node.ErrDeadline || e.Attempts == 0):
		advice += "\nTry it again: " + a.commandLine("resolve", s.ID.String(), "--retry")
	}
	return advise(e, "%s", strings.TrimSpace(advice))
}

// pending is the outcome of a request that has none yet.
type pending struct{ error }

// resultLine is the command that waits for a request. peer is empty for a send.
func (a *app) resultLine(id node.ID, peer string) string {
	if peer == "" {
		return a.commandLine("result", id.String(), "--wait")
	}
	return a.commandLine("result", id.String(), "--peer", peer, "--wait")
}

func (a *app) printCancel(s *gateway.RequestStatus, f *queryFlags) (err error) {
	var text string
	switch {
	case underWay(s):
		text = "the cancel is on its way; for the outcome: " + a.resultLine(s.ID, f.Peer)
	case s.State == node.StateDone:
		err = advise(errors.New("too late: the request is done"), "Its reply: %s", a.resultLine(s.ID, f.Peer))
	case s.Error.Code == node.ErrCancelled:
		text = "cancelled (ran: " + string(s.Error.Ran) + ")"
	default:
		err = errors.New("too late: " + s.Error.Err().Error())
	}
	if f.asJSON {
		return cmp.Or(a.printJSON(s), err)
	}
	if err == nil {
		a.printf("%s", text)
	}
	return err
}
