package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/wilco-p2p/wilco/dedup/postgres"
	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/protocol"
)

func (a *app) renewCommand() *cobra.Command {
	var where override[string]
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "renew",
		Short: "Tell a ledger and an outbox that they were restored from a snapshot",
		Long: `Tell a ledger and an outbox that they were restored, before serving from them. A node notices
copied or restored files by itself, so this is for what it cannot notice, such as a snapshot of a
whole disk. The ledger gets a new ID and keeps its records: a request that was first sent to the
old ID is answered from its record or with ledger_changed, where it might have run twice. The
directory's outbox asks after its sends, where it might have sent them twice.

With a PostgreSQL URL only that ledger is renewed. Its replicas take up the new ID within a second.`,
		Example: "  wilco renew --home b\n  WILCO_LEDGER=postgres://… wilco renew",
		Args:    arguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := fillOneFromEnv(cmd.Flag("ledger")); err != nil {
				return err
			}
			file, err := a.loadConfig()
			if err != nil {
				return err
			}
			id, err := a.renew(cmd.Context(), where.or(file.Ledger))
			if err != nil {
				return err
			}
			if id.IsZero() {
				return a.printResult(asJSON, map[string]any{}, "the outbox will ask after its sends; there is no ledger in %s", a.home)
			}
			return a.printResult(asJSON, map[string]any{"ledger": id}, "the ledger's ID is now %v", id)
		},
	}
	cmd.Flags().Var(textFlag(&where), "ledger", "`WHERE` it is: disk or postgres://… (default as for wilco serve)")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func (a *app) renew(ctx context.Context, where string) (protocol.ID, error) {
	switch ledgerKind(where) {
	case "postgres", "postgresql":
		return postgres.Renew(ctx, where)
	case "", "disk":
		if err := a.checkNotServing(ctx, "Stop the node first."); err != nil {
			return protocol.ID{}, err
		}
		renewed, err := node.Renew(ctx, a.home)
		if err == nil && renewed == (node.Renewal{}) {
			err = fmt.Errorf("there is no ledger and no outbox in %s", a.home)
		}
		return renewed.Ledger, err
	}
	return protocol.ID{}, usagef("a ledger that can be renewed is disk or a URL that begins with postgres://")
}
