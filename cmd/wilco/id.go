package main

import (
	"github.com/spf13/cobra"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
	"github.com/wilco-p2p/wilco/transport"
)

func (a *app) idCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "id",
		Short:   "Print this node's peer ID, creating it on first use",
		Example: "  wilco id\n  wilco serve --home b --allow $(wilco id --home a)",
		Args:    arguments,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			self := gateway.Self{Addrs: []string{}}
			// A node that is serving may have been given a key file.
			if api, notServing := gateway.Dial(cmd.Context(), a.home); notServing == nil {
				defer api.Close()
				if err = a.checkKey(cmd.Context(), api); err == nil {
					self, err = api.Self(cmd.Context())
				}
			} else {
				self.ID, err = a.identify()
			}
			if err != nil {
				return err
			}
			return a.printResult(asJSON, self, "%s", self.ID)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, with the addresses of a node that is serving")
	return cmd
}

func (a *app) identify() (string, error) {
	if a.keyFile == "" {
		return node.Identify(a.home)
	}
	identity, err := transport.LoadIdentity(a.keyFile)
	if err != nil {
		return "", err
	}
	return identity.String(), nil
}
