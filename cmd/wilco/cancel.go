package main

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
)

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
