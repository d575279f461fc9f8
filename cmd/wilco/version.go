package main

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set by the linker for a release. Otherwise Go's build information has it.
var version string

func (a *app) versionCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the versions of this program and its protocol",
		Example: "  wilco version --json",
		Args:    arguments,
		RunE: func(*cobra.Command, []string) error {
			const protocolID = "/wilco/1"
			platform := runtime.GOOS + "/" + runtime.GOARCH
			if asJSON {
				return a.printJSON(map[string]string{"version": ownVersion(), "protocol": protocolID, "go": runtime.Version(), "platform": platform})
			}
			a.printf("wilco %s (protocol %s, %s, %s)", ownVersion(), protocolID, runtime.Version(), platform)
			return nil
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func ownVersion() string {
	built := ""
	if info, ok := debug.ReadBuildInfo(); ok {
		built = info.Main.Version
	}
	return cmp.Or(version, built, "(devel)")
}
