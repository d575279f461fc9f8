package main

import (
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/wilco-p2p/wilco/node/gateway"
)

func (a *app) callCommand() *cobra.Command {
	var flags requestFlags
	var output replyFlags
	cmd := &cobra.Command{
		Use:   "call PEER OP [BODY|-]",
		Short: "Run an operation on a peer, and print its reply",
		Long: `Run an operation on a peer. The reply's bytes go to stdout as they arrive, and all else
to stderr. A BODY of - is read from stdin. Ctrl-C cancels the remote work.

Exit status: 0 done, 1 ran and failed, 2 usage, 3 did not run, 4 unknown.`,
		Example: `  wilco call 12D3KooW…@10.0.0.7:4710 upper hello
  wilco call billing charge - --key order-17 --timeout 30s < order.json`,
		Args:              arguments,
		ValidArgsFunction: a.completePeerOp,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			return a.printReply(output, func(w io.Writer, progress func(gateway.Event)) (gateway.Info, error) {
				q, err := a.request(cmd, &flags, args)
				if err != nil {
					return gateway.Info{}, err
				}
				return a.call(ctx, q, w, progress)
			})
		},
	}
	flags.add(cmd, "one deadline for every attempt and hop (default: the operation's own)")
	output.add(cmd)
	return cmd
}

func (a *app) call(ctx context.Context, q gateway.Request, w io.Writer, progress func(gateway.Event)) (gateway.Info, error) {
	c, err := a.connect(ctx, anyNode)
	if _, misused := errors.AsType[usageError](err); misused {
		return gateway.Info{}, err
	}
	if err != nil {
		return gateway.Info{}, q.Unsent(err)
	}
	defer c.close()
	return c.Call(ctx, q, interruptibleWriter{ctx, w}, progress)
}
