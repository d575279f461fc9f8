package main

import (
	"github.com/spf13/cobra"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/bridge/command"
	"github.com/wilco-p2p/wilco/node/bridge/mcp"
)

func mcpBackend(line string) (backend, error) {
	b := backend{kind: "mcp", mcp: new(mcp.Config)}
	b.handler = func(s *server) (node.Handler, error) {
		process := command.Config{Line: line, Name: "the MCP server", Env: s.childEnv(), Logger: s.log}
		b.mcp.Server = process.Run
		return mcp.Handler(*b.mcp), nil
	}
	return b, nil
}

func (a *app) mcpCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "mcp PEER OP",
		Short: "Be the stdio MCP server that a peer offers with serve --mcp",
		Long: `Be the stdio MCP server that a peer offers with serve --mcp. This is the command to give
an MCP client. Each run has a server process of its own on the peer, which ends with it.`,
		Example:           `  wilco mcp office files`,
		Args:              arguments,
		ValidArgsFunction: a.completePeerOp,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			return a.withClient(ctx, anyNode, func(c *client) error {
				if err := c.checkPeerNames(ctx, args[0]); err != nil { // A session lives on one peer.
					return err
				}
				err := mcp.Connect(ctx, c.Client, args[0], args[1], a.stdin, interruptibleWriter{ctx, a.stdout})
				switch status := statusOf(err); {
				case ctx.Err() != nil: // A signal is one of the ways in which a client closes.
					return nil
				case status == exitUnknown:
					return advise(err, "The session is lost. Have the MCP client connect again.")
				}
				return err
			})
		},
	}
}
