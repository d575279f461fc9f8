package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/wilco-p2p/wilco/node/monitor"
)

func (a *app) statusCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show what the serving node is doing, and how long its operations take",
		Long: `Show what the serving node is doing. P50 and P99 are of the last 1,024 requests of each
peer that ran or timed out. DOWNSTREAM counts the errors that began further down the chain.`,
		Example: "  wilco status\n  wilco status --json | jq '.ops[] | {name, p99_ms, timeout_ms}'",
		Args:    arguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withClient(cmd.Context(), servingNode, func(c *client) error {
				status, err := c.Status(cmd.Context())
				switch {
				case err != nil:
					return err
				case asJSON:
					return a.printJSON(status)
				}
				return a.printStatus(&status)
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func (a *app) printStatus(s *monitor.Status) error {
	a.printf("node    %s%s", s.ID, when(s.Draining, " (draining)"))
	for _, addr := range s.Addrs {
		a.printf("at      %s", addr)
	}
	a.printf("ledger  %d records, %d bytes, %d interrupted", s.Ledger.Records, s.Ledger.Bytes, s.Ledger.Interrupted)
	a.printf("outbox  %d sends, %d bytes", s.Outbox.Sends, s.Outbox.Bytes)
	for _, table := range []func(*monitor.Status) [][]any{opRows, callRows, poolRows, overdueRows, breakerRows, linkRows} {
		if rows := table(s); len(rows) > 1 {
			a.printf("")
			if err := a.printTable(rows); err != nil {
				return err
			}
		}
	}
	return nil
}

func when(so bool, text string) string {
	if so {
		return text
	}
	return ""
}

func opRows(s *monitor.Status) [][]any {
	rows := [][]any{{"OPERATION", "REQUESTS", "ERRORS", "DOWNSTREAM", "DUPLICATES", "P50", "P99", "TIMEOUT"}}
	for _, op := range s.Ops {
		rows = append(rows, []any{op.Name, op.Requests, op.Errors, op.Downstream, op.Duplicates, monitor.Round(op.P50), monitor.Round(op.P99), op.Timeout.Duration()})
	}
	return rows
}

func callRows(s *monitor.Status) [][]any {
	rows := [][]any{{"CALLS TO", "OPERATION", "CALLS", "ERRORS", "DOWNSTREAM", "RETRIES", "FALLBACKS", "P50", "P99"}}
	for _, t := range s.Calls {
		rows = append(rows, []any{s.Names.Of(t.Peer), t.Op, t.Requests, t.Errors, t.Downstream, t.Retries, t.Fallbacks, monitor.Round(t.P50), monitor.Round(t.P99)})
	}
	return rows
}

func poolRows(s *monitor.Status) [][]any {
	rows := [][]any{{"POOL", "RUNNING", "QUEUED", "OVERDUE"}}
	for _, p := range s.Pools {
		rows = append(rows, []any{p.Name, fmt.Sprintf("%d/%d", p.Running, p.Concurrency), fmt.Sprintf("%d/%d", p.Queued, p.Queue), len(p.Overdue)})
	}
	return rows
}

func overdueRows(s *monitor.Status) [][]any {
	rows := [][]any{{"OVERDUE HANDLER", "CALLER", "REQUEST", "AGE"}}
	for _, p := range s.Pools {
		for _, h := range p.Overdue {
			rows = append(rows, []any{h.Op, s.Names.Of(h.Caller), h.ID, monitor.Round(h.Age)})
		}
	}
	return rows
}

func breakerRows(s *monitor.Status) [][]any {
	rows := [][]any{{"BREAKER OF", "OPERATION", "STATE", "PROBE IN"}}
	for _, b := range s.Breakers {
		rows = append(rows, []any{s.Names.Of(b.Peer), cmp.Or(b.Op, "(all)"), b.State, monitor.Round(b.Wait)})
	}
	return rows
}

func linkRows(s *monitor.Status) [][]any {
	rows := [][]any{{"LINK TO", "ADDRESS", "RTT", "PATH"}}
	for _, l := range s.Links {
		path := pathText(l.Relayed) + when(!l.Serves, ", only calls") + when(l.Draining, ", draining")
		rows = append(rows, []any{s.Names.Of(l.Peer), l.Addr, monitor.Round(l.RTT), path})
	}
	return rows
}
