package main

import (
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
)

// addCompletion gives cobra's command examples, and has it refuse a shell that it lacks.
func addCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	cmd, _, _ := root.Find([]string{"completion"}) // it was just added
	cmd.Short = "Print a shell's completion script, which knows saved peers and their operations"
	cmd.Example = "  source <(wilco completion bash)"
	cmd.RunE = func(*cobra.Command, []string) error { return usagef("name a shell: bash, zsh, fish or powershell") }
	for _, shell := range cmd.Commands() {
		shell.Example = "  wilco completion " + shell.Name()
	}
}

// completePeer offers saved names for a command whose first argument is PEER.
func (a *app) completePeer(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 || a.resolvePaths() != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return slices.Sorted(maps.Keys(a.knownPeers())), cobra.ShellCompDirectiveNoFileComp
}

// completePeerOp is completePeer for PEER OP, which asks the peer for its operations.
func (a *app) completePeerOp(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) != 1 || a.resolvePaths() != nil {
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
