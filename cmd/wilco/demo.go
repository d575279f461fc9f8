package main

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/wilco-p2p/wilco/cmd/wilco/internal/demo"
)

func (a *app) demoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Watch three agents on loopback come through real faults",
		Long: `Run three agents on loopback, in a temporary directory, and put them through real faults.
Each handler counts its own executions, and the demo fails if a count is wrong.`,
		Example: "  wilco demo",
		Args:    arguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return demo.Run(cmd.Context(), a.stdout, a.logger(a.stderr, slog.LevelError))
		},
	}
}
