package main

import (
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
)

// completePeer offers saved names for a command whose first argument is PEER.
func (a *app) completePeer(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return a.peerNames(), cobra.ShellCompDirectiveNoFileComp
}

// completePeerOp is completePeer for PEER OP, which asks the peer for its operations.
func (a *app) completePeerOp(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) != 1 || a.settle() != nil {
		return a.completePeer(cmd, args, typed)
	}
	var names []string
	_ = a.withClient(cmd.Context(), anyNode, func(c *client) error { // a peer that is down offers nothing
		pong, err := c.Ping(cmd.Context(), args[0], time.Second)
		for _, op := range pong.Ops {
			names = append(names, op.Name)
		}
		return err
	})
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (a *app) peerNames() []string {
	if a.settle() != nil {
		return nil
	}
	cfg, _ := a.nodeConfig(slog.LevelError) // settings that cannot be read name nobody
	return slices.Sorted(maps.Keys(cfg.Peers))
}
