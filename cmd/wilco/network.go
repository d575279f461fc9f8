package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/wilco-p2p/wilco/node"
)

// discovery is where a node looks for peers, beyond the addresses that it has.
type discovery struct {
	via override[[]string]
	lan override[bool]
}

func (d *discovery) addFlags(flags *pflag.FlagSet) {
	flags.Var(listFlag(&d.via), "via", "meet peers at this `RELAY`, given as ID@host:port")
	addBoolFlag(flags, &d.lan, "lan", "meet peers on the local network, by mDNS; it allows nobody")
}

func (d *discovery) given() bool { return d.via.set || d.lan.set }

func (d *discovery) apply(cfg *node.Config) {
	cfg.Via, cfg.LAN = d.via.or(cfg.Via), d.lan.or(cfg.LAN)
}

// args repeats the flags that were given, for a command line in advice.
func (d *discovery) args() (args []string) {
	for _, relay := range d.via.value {
		args = append(args, "--via", relay)
	}
	if d.via.set && len(d.via.value) == 0 {
		args = append(args, "--via=")
	}
	if d.lan.value {
		args = append(args, "--lan")
	} else if d.lan.set {
		args = append(args, "--lan=false")
	}
	return args
}

// findsPeers gives --via and --lan to a command that may start a short-lived node.
func (a *app) findsPeers(cmd *cobra.Command) *cobra.Command {
	a.discovery.addFlags(cmd.Flags())
	return cmd
}

// applyDiscovery gives a short-lived node the command's flags, or else their variables.
func (a *app) applyDiscovery(cfg *node.Config) error {
	var fromEnv discovery
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	fromEnv.addFlags(flags)
	err := fillFromEnv(flags)
	fromEnv.apply(cfg)
	a.discovery.apply(cfg)
	return err
}

// networkSettings say how a serving node finds its peers, and how they find it.
type networkSettings struct {
	discovery
	announce, connect  override[[]string]
	relay, stayRelayed override[bool]
}

func (s *networkSettings) addFlags(flags *pflag.FlagSet) {
	s.addAnnounceFlag(flags)
	flags.Var(listFlag(&s.connect), "connect", "keep a link to `PEER`, which can then call this node by its ID alone")
	s.discovery.addFlags(flags)
	addBoolFlag(flags, &s.stayRelayed, "stay-relayed", "never replace a relayed link with a direct one")
}

func (s *networkSettings) addAnnounceFlag(flags *pflag.FlagSet) {
	flags.Var(listFlag(&s.announce), "announce", "tell peers to dial `HOST:PORT`, such as a cloud machine's public address")
}

func (s *networkSettings) apply(cfg *node.Config) {
	s.discovery.apply(cfg)
	cfg.Announce, cfg.Connect = s.announce.or(cfg.Announce), s.connect.or(cfg.Connect)
	cfg.Relay, cfg.StayRelayed = s.relay.or(cfg.Relay), s.stayRelayed.or(cfg.StayRelayed)
}
