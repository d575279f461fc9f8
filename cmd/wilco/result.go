package main

import (
	"cmp"
	"errors"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
)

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
	case s.Direction == node.Outboxed && worthRetrying(e):
		advice += "\nTry it again: " + a.commandLine("resolve", s.ID.String(), "--retry")
	}
	return advise(e, "%s", strings.TrimSpace(advice))
}

// worthRetrying reports whether a send that failed with e is safe to try again
// unchanged, and might then succeed.
func worthRetrying(e *node.Error) bool {
	switch e.Code {
	case node.ErrCancelled, node.ErrConflict, node.ErrHopLimit:
		return false
	case node.ErrDeadline:
		return e.Ran == node.RanNo && e.Attempts == 0
	}
	return e.Ran == node.RanNo
}

// pending is the error for a request that has not ended yet.
type pending struct{ error }
