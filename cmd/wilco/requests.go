package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/wilco-p2p/wilco/internal/safe"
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
				list := a.requestTable
				if asJSON {
					list = a.requestArray
				}
				listed, err := list(cmd.Context(), c, limit)
				if err == nil && listed == limit && limit > 0 {
					a.notef("wilco: these are the first %d; --limit 0 lists all", limit)
				}
				return plain(err)
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().IntVar(&limit, "limit", 1000, "list at most `N`, or all if 0")
	return cmd
}

// requestArray prints a JSON array as its elements arrive. After an error the
// array is left open, so that a part does not pass for the whole.
func (a *app) requestArray(ctx context.Context, c *client, limit int) (listed int, err error) {
	out, before := bufio.NewWriter(a.stdout), "["
	err = c.EachRequest(ctx, limit, func(s *gateway.RequestStatus) error {
		text, err := json.Marshal(s)
		if err == nil {
			_, err = out.WriteString(before + safe.JSON(text))
		}
		listed, before = listed+1, ","
		return err
	})
	switch {
	case err != nil:
		return listed, err
	case listed == 0:
		return 0, a.printJSON([]any{})
	}
	fmt.Fprintln(out, "]")
	return listed, out.Flush()
}

// tableRows is how many rows are held, to line up their columns.
const tableRows = 1024

func (a *app) requestTable(ctx context.Context, c *client, limit int) (listed int, err error) {
	names, needPerson := a.namesByID(), false
	rows := [][]any{{"ID", "KIND", "STATE", "AGE", "OPERATION", "PEER", "NOTE"}}
	err = c.EachRequest(ctx, limit, func(s *gateway.RequestStatus) (err error) {
		note := ""
		if e := s.Error; e != nil && underWay(s) {
			note = fmt.Sprintf("retrying after %s", e.Code)
		} else if e != nil {
			note = fmt.Sprintf("%s (ran: %s): %s", e.Code, e.Ran, e.Detail)
		}
		listed, needPerson = listed+1, needPerson || s.State == node.StateInterrupted || s.State == node.StateFailed
		rows = append(rows, []any{s.ID, s.Direction, s.State, max(time.Since(s.Since), 0).Round(time.Second), s.Op, cmp.Or(names[s.Peer], s.Peer), note})
		if len(rows) == tableRows {
			err, rows = a.printTable(rows), rows[:0]
		}
		return err
	})
	switch {
	case err != nil:
		return listed, err
	case listed == 0:
		a.notef("nothing is queued, running or interrupted")
		return 0, nil
	case needPerson:
		defer a.notef("Check the effects of what was interrupted or failed, and then see wilco resolve --help")
	}
	return listed, a.printTable(rows)
}
