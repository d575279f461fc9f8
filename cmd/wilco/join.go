package main

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
	"github.com/wilco-p2p/wilco/protocol"
)

// maxTicketInput is more than any ticket, however it is spaced.
const maxTicketInput = 129 << 10

func (a *app) joinCommand() *cobra.Command {
	var asJSON bool
	j := gateway.Joining{Self: hostName()}
	cmd := &cobra.Command{
		Use:     "join TICKET",
		Short:   "Use a ticket from wilco invite, and save that peer under a name",
		Long:    "Use a ticket from wilco invite, and save that peer under a name. - reads the ticket from stdin.",
		Example: "  wilco join wilco1uyavqjqaeqea…\n  wilco join - --name research < ticket.txt",
		// A ticket that was pasted with spaces in it arrives as several arguments.
		Args: oneOrMore,
		RunE: func(cmd *cobra.Command, args []string) error {
			j.Ticket = strings.Join(args, "")
			if j.Ticket == "-" {
				text, err := a.readStdin(cmd.Context(), "ticket", maxTicketInput)
				if err != nil {
					return err
				}
				j.Ticket = string(text)
			}
			return a.withDir(cmd.Context(), func(c *client) error { return a.join(cmd.Context(), c, j, asJSON) })
		},
	}
	cmd.Flags().StringVar(&j.Name, "name", "", "save the peer under this `NAME`, and not the one that it suggests")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func (a *app) join(ctx context.Context, c *client, j gateway.Joining, asJSON bool) error {
	joined, err := c.Join(ctx, j)
	e, _ := errors.AsType[*node.Error](err)
	switch {
	case errors.Is(err, node.ErrDenied):
		return advise(err, "Ask the peer's operator for a new ticket: wilco invite")
	case e != nil && e.Op != "":
		return advise(err, "%s\nThe same ticket is safe to try again.", a.remedy(e))
	case err != nil:
		return err
	case asJSON:
		return a.printJSON(joined)
	}
	a.printf("joined %s (%s), which lets this node call %s", joined.Name, joined.ID, grantsText(joined.Ops))
	a.printf("try: %s", a.firstCall(ctx, c, joined))
	return nil
}

// firstCall is a command that shows the pairing at work.
func (a *app) firstCall(ctx context.Context, c *client, joined gateway.Joined) string {
	ops := joined.Ops
	if slices.Contains(ops, node.AllOps) {
		pong, _ := c.Ping(ctx, joined.Name, 0) // with no answer there is no operation to show
		for _, op := range pong.Ops {
			ops = append(ops, op.Name)
		}
	}
	for _, op := range ops {
		if op != node.AllOps && !strings.HasPrefix(op, protocol.ReservedPrefix) && op[0] != '-' {
			return a.commandLine("call", joined.Name, op, "hello")
		}
	}
	return a.commandLine("ping", joined.Name)
}
