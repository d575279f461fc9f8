package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
)

func (a *app) sendCommand() *cobra.Command {
	var flags requestFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "send PEER OP [BODY|-]",
		Short: "Queue a request on disk, and print its ID",
		Long: `Queue a request on disk, and print its ID. wilco serve delivers it, through restarts of
either side, until it has a result or its time is up. A BODY of - is read from stdin.`,
		Example: `  id=$(wilco send billing charge - --key order-17 < order.json)
  wilco result $id --wait`,
		Args:              arguments,
		ValidArgsFunction: a.completePeerOp,
		RunE: func(cmd *cobra.Command, args []string) error {
			q, err := a.request(cmd, &flags, args)
			if err != nil {
				return err
			}
			return a.send(cmd.Context(), q, asJSON)
		},
	}
	flags.add(cmd, "how long to keep trying (default 24h)")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func (a *app) send(ctx context.Context, q gateway.Request, asJSON bool) error {
	connected := false
	err := a.withDir(ctx, func(c *client) error {
		connected = true
		id, err := c.Send(ctx, q)
		if err != nil {
			return a.adviseOnSend(err)
		}
		a.noteIfNotServing(c)
		return a.printResult(asJSON, gateway.Receipt{ID: id}, "%v", id)
	})
	if !connected && statusOf(err) != exitUsage {
		return q.Unsent(err)
	}
	return err
}

func (a *app) adviseOnSend(err error) error {
	switch e, _ := errors.AsType[*node.Error](err); {
	case errors.Is(err, node.ErrBusy):
		return advise(err, "See what the outbox holds: %s", a.commandLine("requests"))
	case errors.Is(err, node.ErrClosed) && e.Ran == node.RanUnknown:
		return advise(err, "It may have been queued: %s\nWith --key, a send is always safe to repeat.", a.commandLine("requests"))
	}
	return err
}

func (a *app) noteIfNotServing(c *client) {
	if c.local != nil {
		a.notef("wilco: it is on disk, but no node is running to deliver it; start one: %s", a.commandLine("serve"))
	}
}
