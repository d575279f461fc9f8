package main

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
)

func (a *app) inviteCommand() *cobra.Command {
	var asJSON, withdraw bool
	var life time.Duration
	inv := gateway.Invitation{Self: hostName()}
	cmd := &cobra.Command{
		Use:   "invite [OP]...",
		Short: "Print a ticket with which one peer can join, beside wilco serve",
		Long: `Print a ticket for wilco join. It works once, until it expires, and grants the operations
that you name or else those that are served now. Whoever has it can use it, so pass it on privately.`,
		Example: "  wilco invite\n  wilco invite search --name planner --expires 24h",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			inv.Ops, err = opsOf(args)
			if err != nil {
				return err
			}
			if withdraw && len(args) > 0 {
				return usagef("--withdraw takes every unused ticket, and no operation")
			}
			inv.Life = gateway.ToMillis(life)
			return a.withClient(cmd.Context(), servingNode, func(c *client) error {
				if withdraw {
					return a.withdraw(cmd.Context(), c, asJSON)
				}
				return a.invite(cmd.Context(), c, inv, asJSON)
			})
		},
	}
	cmd.Flags().Var(duration{&life}, "expires", "how long the ticket can be used (default 1h)")
	cmd.Flags().StringVar(&inv.Name, "name", "", "save the peer that joins under this `NAME`")
	cmd.Flags().BoolVar(&withdraw, "withdraw", false, "make every unused ticket worthless instead")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func (a *app) invite(ctx context.Context, c *client, inv gateway.Invitation, asJSON bool) error {
	ticket, err := c.Invite(ctx, inv)
	switch {
	case err != nil:
		return err
	case asJSON:
		return a.printJSON(ticket)
	}
	a.notef("wilco: %s; give it to wilco join on the other side", termsOf(ticket.Ops, ticket.Expires))
	a.printf("%s", ticket.Text)
	return nil
}

func (a *app) withdraw(ctx context.Context, c *client, asJSON bool) error {
	count, err := c.WithdrawInvites(ctx)
	if err != nil {
		return err
	}
	return a.printResult(asJSON, map[string]int{"withdrawn": count}, "tickets withdrawn: %d", count)
}

// printInvite prints the ticket that serve --invite asks for.
func (s *server) printInvite() error {
	ticket, err := s.node.Invite(node.Invitation{Self: hostName()})
	if err == nil {
		s.printf("%s:", termsOf(ticket.Ops, ticket.Expires))
		s.printf("  wilco join %s", ticket.Text)
	}
	return err
}

func termsOf(ops []string, expires time.Time) string {
	return "this ticket lets one peer call " + grantsText(ops) + ", if it joins before " + expires.Local().Format("2006-01-02 15:04:05 MST")
}

// hostName is what this node suggests that a peer call it. It may be empty.
func hostName() string {
	name, _ := os.Hostname()
	name, _, _ = strings.Cut(name, ".")
	return name
}
