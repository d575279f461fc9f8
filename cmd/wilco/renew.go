package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/dedup/postgres"
	"github.com/wilco-p2p/wilco/protocol"
)

func (a *app) renewCommand() *cobra.Command {
	var where string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "renew",
		Short: "Give a ledger that was restored from a backup a new ID",
		Long: `Give a ledger a new ID, after restoring it from a backup and before serving from it.
A restored ledger has forgotten what ran since the backup. With a new ID, a request that was
first sent to the old one is answered ledger_changed, where it might have run twice.
The records are kept. Replicas that have the ledger open refuse all work until they restart.`,
		Example: "  wilco renew --home b\n  WILCO_LEDGER=postgres://… wilco renew",
		Args:    arguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			file, err := a.loadConfig()
			if err != nil {
				return err
			}
			id, err := a.renew(cmd.Context(), cmp.Or(where, env(envName("ledger")), file.Ledger))
			if err != nil {
				return err
			}
			return a.printResult(asJSON, map[string]any{"ledger": id}, "the ledger's ID is now %v", id)
		},
	}
	cmd.Flags().StringVar(&where, "ledger", "", "`WHERE` it is: disk or postgres://… (default as for wilco serve)")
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
		return dedup.Renew(diskLedger(a.home), dedup.Options{})
	}
	return protocol.ID{}, usagef("a ledger that can be renewed is disk or a URL that begins with postgres://")
}
