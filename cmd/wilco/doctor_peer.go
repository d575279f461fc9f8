package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/transport"
)

// checkPeers checks the relays and then peers, with a node of the doctor's own.
func (d *doctor) checkPeers(ctx context.Context, peers []string) error {
	in, err := d.startShortLived(ctx)
	if err != nil {
		return err
	}
	defer in.close()
	for _, relay := range d.cfg.Via {
		if err := d.examine(ctx, in.node, relay, "relay"); err != nil {
			return err
		}
	}
	for _, peer := range peers {
		if err := d.examine(ctx, in.node, peer, "peer"); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// examine checks the ways to a peer or a relay, and whether it has allowed this node.
func (d *doctor) examine(ctx context.Context, n *node.Node, peer, role string) error {
	found, err := n.Probe(ctx, peer)
	if err != nil {
		return err
	}
	paths, who := paths(found), "the "+role+" "+peer
	if !slices.ContainsFunc(paths, works) {
		d.explainSilence(paths, who, role)
		return nil
	}
	d.describe(paths, who)

	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	switch pong, err := n.Ping(ctx, peer); {
	case err != nil:
		d.problem(who+" does not answer a ping: "+err.Error(), "Compare wilco version on both sides.")
	case role == "relay" && !pong.Relay:
		d.problem(who+" is not a relay", "Run wilco relay there, or correct --via.")
	case !pong.Trusted:
		allow := d.allowLine("")
		if role == "relay" {
			allow = "wilco relay --allow " + n.ID()
		}
		d.problem(who+" has not allowed this node", "Its operator can: "+allow)
	case pong.Draining:
		d.note(who+" is shutting down", "It takes no new calls until it has restarted.")
	default:
		d.okf("it has allowed this node, and a round trip takes %v", pong.RTT.Round(10*time.Microsecond))
	}
	return nil
}

// paths are the ways to one peer.
type paths []transport.Path

func works(p transport.Path) bool { return p.Err == nil }

// of says whether any path of this kind was tried, and whether one works.
func (ps paths) of(kind transport.PathKind) (tried, open bool) {
	for _, p := range ps {
		tried, open = tried || p.Kind == kind, open || p.Kind == kind && works(p)
	}
	return tried, open
}

func (ps paths) failWith(target error) bool {
	return slices.ContainsFunc(ps, func(p transport.Path) bool { return errors.Is(p.Err, target) })
}

// describe is for a peer that answers somewhere.
func (d *doctor) describe(ps paths, who string) {
	for _, p := range ps {
		if works(p) {
			d.okf("%s answers by %s", who, p.Addr)
		}
	}
	triedUDP, udp := ps.of(transport.OverQUIC)
	_, tcp := ps.of(transport.OverTCP)
	switch {
	case triedUDP && !udp && tcp:
		d.problem("UDP is blocked on the way to it, and TCP is not",
			"Calls work over TCP, but connect more slowly and cannot punch holes.\nOpen its port for UDP too, in each firewall between the two machines.")
	case !udp && !tcp:
		d.note("it can be dialled only through a relay", "Links then go direct by hole punching, if both routers permit; wilco ping shows which they are.")
	}
}

// explainSilence is for a peer that answers nowhere. It names the likeliest cause.
func (d *doctor) explainSilence(ps paths, who, role string) {
	what, advice := "does not answer", "Check that wilco serve is running there, and that its port is open for UDP and TCP.\n"+
		"Behind a router it needs --via with a relay, or --connect to this node."
	switch {
	case len(ps) == 0:
		what, advice = "has no known address", "Give one, as in ID@host:port, or look for it with --via or --lan."
	case ps.failWith(node.ErrWrongPeer):
		what, advice = "is not the node at that address: the identity is wrong", "Run wilco id there, and correct the ID or the address."
	case ps.failWith(transport.ErrRelayRefused):
		what, advice = "is behind a relay that has not allowed this node", "The relay's operator can: wilco relay --allow "+d.ownID()
	case ps.failWith(transport.ErrRelayDown):
		what, advice = "is behind a relay that is down or out of reach", "Check that wilco relay is running there, and that its port is open."
	case ps.failWith(transport.ErrNoRelay):
		what, advice = "is looked for behind a node that is not a relay", "Run wilco relay there, or correct the address."
	case ps.failWith(transport.ErrNotAtRelay):
		what, advice = "is not at the relay", "Check that it is serving with --via, and that the relay has allowed it."
	case slices.ContainsFunc(ps, func(p transport.Path) bool { return errors.As(p.Err, new(*net.DNSError)) }):
		what, advice = "has a host name that does not resolve", "Check its spelling, and this machine's DNS."
	case role == "relay":
		what, advice = "is down or out of reach", "Check that wilco relay is running there, and that its port is open for UDP and TCP."
	}
	tried := ""
	for _, p := range ps {
		tried += fmt.Sprintf("  %s: %v\n", p.Addr, p.Err)
	}
	d.problem(who+" "+what, tried+advice)
}
