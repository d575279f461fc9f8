package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/wilco-p2p/wilco/internal/errno"
	"github.com/wilco-p2p/wilco/node/monitor"
)

const defaultDashboard = "127.0.0.1:4712"

func (a *app) dashboardCommand() *cobra.Command {
	var listen string
	var peers []string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "dashboard",
		Short: "Serve a live page of the chain around this node",
		Long: `Serve a live page, on loopback, of the chain around this node: each hop's rate, latency
and errors, queues and breakers, and recent traces. It shows the peers that grant inspect
to this node, or to the node that calls them. The address holds a secret.`,
		Example: "  wilco dashboard\n  wilco dashboard --peer planner --listen 127.0.0.1:8080",
		Args:    arguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			return a.withClient(ctx, anyNode, func(c *client) error {
				if err := c.checkPeerNames(ctx, peers...); err != nil {
					return err
				}
				if len(peers) > 0 { // Report a mistake here, and not only on the page.
					if _, err := c.Chain(ctx, peers...); err != nil {
						return err
					}
				}
				server, err := monitor.ServeDashboard(listen, c, peers...)
				if errno.AddrInUse(err) && !cmd.Flags().Changed("listen") {
					server, err = monitor.ServeDashboard("127.0.0.1:0", c, peers...)
				}
				if err != nil {
					return usageError{err}
				}
				if err = a.printResult(asJSON, map[string]string{"url": server.URL()}, "dashboard at %s", server.URL()); err == nil {
					<-ctx.Done()
				}
				return errors.Join(err, server.Close())
			})
		},
	}
	cmd.Flags().StringVar(&listen, "listen", defaultDashboard, "serve the page at this loopback `HOST:PORT`")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the URL as JSON")
	a.addAlsoAsk(cmd, &peers)
	return cmd
}
