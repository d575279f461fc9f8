package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
)

// peersCommand is one run of wilco peers, or of a command under it.
type peersCommand struct {
	*app
	asJSON bool
}

func (a *app) peersCommand() *cobra.Command {
	p := &peersCommand{app: a}
	cmd := &cobra.Command{
		Use:   "peers",
		Short: "List this node's peers, with their grants and state, or change them",
		Long: `List this node's peers, after pinging each. Changes are saved in the node's directory,
and apply at once to a node that is serving.`,
		Example: "  wilco peers\n  wilco peers allow planner search summarize",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return p.list(cmd.Context()) },
	}
	cmd.PersistentFlags().BoolVar(&p.asJSON, "json", false, "print JSON")
	cmd.AddCommand(&cobra.Command{
		Use:     "add NAME PEER",
		Short:   "Save a peer under a name, and grant it nothing",
		Example: "  wilco peers add research 12D3KooW…@10.0.0.7:4710",
		Args:    arguments,
		RunE:    p.changing(addPeer, nil),
	}, &cobra.Command{
		Use:               "remove PEER",
		Short:             "Forget a peer, and revoke all its grants",
		Example:           "  wilco peers remove research",
		Args:              arguments,
		ValidArgsFunction: a.completePeer,
		RunE:              p.changing(removePeer, p.checkRemoved),
	}, &cobra.Command{
		Use:               "allow PEER [OP]...",
		Short:             "Let a peer call these operations, or all of them",
		Example:           "  wilco peers allow planner\n  wilco peers allow planner search " + node.OpInspect,
		Args:              oneOrMore,
		ValidArgsFunction: a.completePeer,
		RunE:              p.changing(allowPeer, nil),
	}, &cobra.Command{
		Use:               "revoke PEER [OP]...",
		Short:             "Take these grants from a peer, or all of them, and cancel its calls",
		Example:           "  wilco peers revoke planner\n  wilco peers revoke planner search",
		Args:              oneOrMore,
		ValidArgsFunction: a.completePeer,
		RunE:              p.changing(revokePeer, p.checkRevoked),
	})
	return cmd
}

func addPeer(ctx context.Context, c *client, args []string) (gateway.Peer, error) {
	return c.AddPeer(ctx, args[0], args[1])
}

func removePeer(ctx context.Context, c *client, args []string) (gateway.Peer, error) {
	return c.RemovePeer(ctx, args[0])
}

func allowPeer(ctx context.Context, c *client, args []string) (gateway.Peer, error) {
	ops, err := opsOf(args[1:])
	if err != nil {
		return gateway.Peer{}, err
	}
	return c.Grant(ctx, args[0], ops...)
}

func revokePeer(ctx context.Context, c *client, args []string) (gateway.Peer, error) {
	ops, err := opsOf(args[1:])
	if err != nil {
		return gateway.Peer{}, err
	}
	return c.Revoke(ctx, args[0], ops...)
}

// opsOf reads names between commas or spaces. An empty argument, as of an unset
// variable, must not come to mean all operations.
func opsOf(args []string) ([]string, error) {
	ops := strings.Fields(strings.ReplaceAll(strings.Join(args, " "), ",", " "))
	if len(ops) == 0 && len(args) > 0 {
		return nil, usagef("an operation's name is empty")
	}
	return ops, nil
}

// changing makes a change, prints the peer as it then is, and has check look at it.
func (p *peersCommand) changing(
	change func(context.Context, *client, []string) (gateway.Peer, error),
	check func(c *client, peer gateway.Peer, args []string) error,
) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		return p.withDir(cmd.Context(), func(c *client) error {
			peer, err := change(cmd.Context(), c, args)
			if err == nil && check != nil {
				err = check(c, peer, args)
			}
			switch {
			case err != nil:
				return err
			case p.asJSON:
				return p.printJSON(peer)
			case !peer.Saved && peer.Name == "":
				p.printf("%s is not saved, and may call %s", peer.ID, grantsText(peer.Grants))
			default:
				p.printf("%s may call %s", cmp.Or(peer.Name, peer.ID), grantsText(peer.Grants))
			}
			return nil
		})
	}
}

func (p *peersCommand) checkRemoved(c *client, peer gateway.Peer, args []string) error {
	if peer.Name != "" {
		p.notef("wilco: warning: the name %s comes from the node's configuration, and stays until you take it out there", peer.Name)
	}
	return p.checkRevoked(c, peer, args)
}

// checkRevoked tells the user of grants that the configuration will restore at the
// next start. If no node is serving, revoking them had no effect at all.
func (p *peersCommand) checkRevoked(c *client, peer gateway.Peer, args []string) error {
	back := slices.DeleteFunc(slices.Clone(peer.Configured), func(op string) bool { return slices.Contains(peer.Grants, op) })
	switch {
	case len(back) == 0:
		return nil
	case c.local != nil:
		return advise(fmt.Errorf("%s may still call %s, because wilco.toml grants that", args[0], grantsText(back)),
			"Take the grant out of that file. What was saved has been revoked.")
	}
	p.notef("wilco: warning: --allow or wilco.toml grants %s %s, so that comes back at the next start unless you take it out there", args[0], grantsText(back))
	return nil
}

func grantsText(ops []string) string {
	ops = slices.Clone(ops)
	if i := slices.Index(ops, node.AllOps); i >= 0 {
		ops[i] = "all operations"
	}
	return cmp.Or(strings.Join(ops, ", "), "nothing")
}

func (p *peersCommand) list(ctx context.Context) error {
	return p.withClient(ctx, anyNode, func(c *client) error {
		peers, err := c.Peers(ctx)
		switch {
		case err != nil:
			return err
		case p.asJSON:
			return p.printJSON(peers)
		case len(peers) == 0:
			p.notef("wilco: there are no peers; pair with wilco invite on one side and wilco join on the other")
			return nil
		}
		rows := [][]any{{"NAME", "STATE", "RTT", "PATH", "MAY CALL", "ADDRESS"}}
		for _, peer := range peers {
			rows = append(rows, peerRow(peer))
		}
		return p.printTable(rows)
	})
}

func peerRow(p gateway.Peer) []any {
	rtt, path, grants := "-", "-", slices.Clone(p.Grants)
	if p.State == node.PeerAlive {
		rtt = fmt.Sprintf("%.2f ms", p.RTT)
	}
	if p.Relayed || p.Link != "" {
		path = pathText(p.Relayed)
	}
	for i, op := range grants {
		if slices.Contains(p.Configured, op) {
			grants[i] += " (config)"
		}
	}
	return []any{cmp.Or(p.Name, "-"), p.State, rtt, path, cmp.Or(strings.Join(grants, ", "), "-"), p.Address}
}
