package main

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
)

func (a *app) requestsCommand() *cobra.Command {
	var asJSON bool
	var limit int
	cmd := &cobra.Command{
		Use:   "requests",
		Short: "List what is queued, running or interrupted, and sends that failed",
		Long: `List what is queued, running or interrupted, and sends that failed. What needs a person
comes first. KIND is in for a peer's request to this node, and call or send for this node's own.`,
		Example: "  wilco requests\n  wilco requests --json --limit 0",
		Args:    arguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withDir(cmd.Context(), func(c *client) error {
				list, err := c.Requests(cmd.Context(), limit)
				if err != nil {
					return plain(err)
				}
				if len(list) == limit && limit > 0 {
					defer a.notef("wilco: these are the first %d; --limit 0 lists all", limit)
				}
				if asJSON {
					return a.printJSON(list)
				}
				return a.printRequests(list)
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().IntVar(&limit, "limit", 1000, "list at most `N`, or all if 0")
	return cmd
}

func (a *app) printRequests(list []gateway.RequestStatus) error {
	if len(list) == 0 {
		a.notef("nothing is queued, running or interrupted")
		return nil
	}
	names := a.namesByID()
	rows := [][]any{{"ID", "KIND", "STATE", "AGE", "OPERATION", "PEER", "NOTE"}}
	for _, s := range list {
		note := ""
		if e := s.Error; e != nil && underWay(&s) {
			note = fmt.Sprintf("retrying after %s", e.Code)
		} else if e != nil {
			note = fmt.Sprintf("%s (ran: %s): %s", e.Code, e.Ran, e.Detail)
		}
		rows = append(rows, []any{s.ID, s.Direction, s.State, max(time.Since(s.Since), 0).Round(time.Second), s.Op, cmp.Or(names[s.Peer], s.Peer), note})
	}
	if list[0].State == node.StateInterrupted || list[0].State == node.StateFailed {
		defer a.notef("Check the effects of what was interrupted or failed, and then see wilco resolve --help")
	}
	return a.printTable(rows)
}
