package main

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/wilco-p2p/wilco/node"
)

// decisions are the flags of wilco resolve, each with the words that report its effect.
var decisions = []struct {
	decision    node.Decision
	usage, done string
}{
	{node.ResolveDone, "it took effect: close it as a success, with TEXT as its reply", "closed as done"},
	{node.ResolveFailed, "close it as a failure, with TEXT as its message", "closed as failed"},
	{node.ResolveRetry, "it had no effect: let it run again; for a send, try or ask again now", "released to be tried again"},
	{node.ResolveDismiss, "take a send that is over out of the outbox", "dismissed"},
}

func (a *app) resolveCommand() *cobra.Command {
	var r node.Resolution
	var asJSON bool
	chosen := make([]bool, len(decisions))
	cmd := &cobra.Command{
		Use:   "resolve ID [TEXT|-]",
		Short: "Settle an interrupted request, or a send that failed",
		Long: `Settle a request that a crash interrupted, on the node that received it, once you have checked
its effects. Its caller gets the outcome when it next asks; a send does so by itself.
On the sender, retry or dismiss a send that failed. A TEXT of - is read from stdin.`,
		Example: `  wilco resolve 5f0c… --done '{"charged": true}'
  wilco resolve 5f0c… --failed 'the card was declined'
  wilco resolve 5f0c… --retry`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			i := slices.Index(chosen, true)
			if i < 0 || slices.Contains(chosen[i+1:], true) {
				return usagef("give one of --done, --failed, --retry and --dismiss")
			}
			r.Decision = decisions[i].decision
			if err := a.readResolution(cmd.Context(), &r, args); err != nil {
				return err
			}
			err := a.withDir(cmd.Context(), func(c *client) error { return plain(c.Resolve(cmd.Context(), r)) })
			switch {
			case errors.Is(err, node.ErrNotFound):
				return advise(err, "See what is unfinished: %s", a.commandLine("requests"))
			case err != nil:
				return err
			}
			return a.printResult(asJSON, map[string]any{"id": r.ID, "decision": r.Decision}, "%v is %s", r.ID, decisions[i].done)
		},
	}
	cmd.Flags().SortFlags = false
	for i, d := range decisions {
		cmd.Flags().BoolVar(&chosen[i], string(d.decision), false, d.usage)
	}
	cmd.Flags().StringVar(&r.Caller, "caller", "", "the `PEER` whose request it is, if several have this ID")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func (a *app) readResolution(ctx context.Context, r *node.Resolution, args []string) (err error) {
	r.ID, err = parseID(args[0])
	if err != nil || len(args) == 1 {
		return err
	}
	text := []byte(args[1])
	if args[1] == "-" {
		text, err = a.readStdin(ctx, "text", a.maxBody())
	}
	if r.Decision == node.ResolveFailed {
		r.Message = string(text)
	} else {
		r.Reply = text
	}
	return plain(err)
}
