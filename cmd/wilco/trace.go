package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/monitor"
)

func (a *app) traceCommand() *cobra.Command {
	var asJSON bool
	var peers []string
	cmd := &cobra.Command{
		Use:   "trace ID",
		Short: "Draw a recent request's way across all hops",
		Long: `Draw a recent request's way across all hops. ID is a request's or a trace's.

The hops come from the memory of this node, and of the peers that grant inspect to it or
to the node that called them.`,
		Example: "  wilco trace 5f0c9a7e41d2b8630a1f7c55e9d04b12\n  wilco trace 5f0c9a7e41d2b8630a1f7c55e9d04b12 --peer research --json",
		Args:    arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := parseID(args[0])
			if err != nil {
				return err
			}
			return a.withClient(cmd.Context(), anyNode, func(c *client) error {
				if err := c.checkPeerNames(cmd.Context(), peers...); err != nil {
					return err
				}
				trace, err := c.Trace(cmd.Context(), id, peers...)
				if e, ok := errors.AsType[*node.Error](err); ok && e.Code == node.ErrNotFound {
					return advise(errors.New(e.Message), "Name a node that took part with --peer. %s", a.inspectAdvice())
				}
				switch {
				case err != nil:
					return err
				case asJSON:
					return a.printJSON(trace)
				}
				return a.printTrace(&trace)
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	a.addAlsoAsk(cmd, &peers)
	return cmd
}

func (a *app) addAlsoAsk(cmd *cobra.Command, peers *[]string) {
	cmd.Flags().Var(words(peers), "peer", "ask `PEER` too, beside those that this node has called")
	_ = cmd.RegisterFlagCompletionFunc("peer", a.completePeer) // the flag exists
}

func (a *app) printTrace(t *monitor.Trace) error {
	_, err := fmt.Fprint(a.stdout, t)
	if slices.ContainsFunc(t.Gaps, func(g monitor.Gap) bool { return g.Code == node.ErrDenied }) {
		a.notef("%s", a.inspectAdvice())
	}
	return err
}

func (a *app) inspectAdvice() string {
	return "A peer's operator can grant inspect: " + a.allowLine(node.OpInspect)
}
