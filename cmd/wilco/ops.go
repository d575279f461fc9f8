package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
)

func (a *app) opsCommand() *cobra.Command {
	var asJSON bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:               "ops PEER",
		Short:             "List the operations that this node may call on a peer",
		Example:           "  wilco ops 12D3KooW…@10.0.0.7:4710\n  wilco ops research --json",
		Args:              arguments,
		ValidArgsFunction: a.completePeer,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withClient(cmd.Context(), anyNode, func(c *client) error {
				pong, err := c.Ping(cmd.Context(), args[0], timeout)
				switch {
				case err != nil:
					return err
				case !pong.Trusted:
					return &node.Error{Code: node.ErrDenied, Ran: node.RanNo, Peer: args[0], Message: "it has not allowed this node to call anything"}
				case asJSON:
					return a.printJSON(pong.Ops)
				}
				return a.printOps(pong.Ops)
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().Var(duration{&timeout}, "timeout", "how long to wait for the peer (default 10s)")
	return cmd
}

func (a *app) printOps(ops []gateway.Op) error {
	rows := [][]any{{"OPERATION", "TIMEOUT", "IDEMPOTENT"}}
	for _, op := range ops {
		rows = append(rows, []any{op.Name, op.Timeout.Duration(), yesNo(op.Idempotent)})
	}
	return a.printTable(rows)
}
