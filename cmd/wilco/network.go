package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/wilco-p2p/wilco/node"
)

// finding is where a node looks for peers, beyond the addresses that it has.
type finding struct {
	Via []string
	LAN bool
}

func (f *finding) addFlags(flags *pflag.FlagSet) {
	flags.Var(words(&f.Via), "via", "meet peers at this `RELAY`, given as ID@host:port")
	flags.BoolVar(&f.LAN, "lan", false, "meet peers on the local network, by mDNS; it allows nobody")
}

func (f *finding) given() bool { return len(f.Via) > 0 || f.LAN }

func (f *finding) apply(cfg *node.Config) {
	cfg.Via, cfg.LAN = flagOr(f.Via, cfg.Via), f.LAN || cfg.LAN
}

// findsPeers gives --via and --lan to a command that may start a short-lived node.
func (a *app) findsPeers(cmd *cobra.Command) *cobra.Command {
	a.finding.addFlags(cmd.Flags())
	return cmd
}

// applyFinding gives a short-lived node the command's flags, or else their variables.
func (a *app) applyFinding(cfg *node.Config) error {
	var fromEnv finding
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	fromEnv.addFlags(flags)
	err := fillFromEnv(flags)
	fromEnv.apply(cfg)
	a.finding.apply(cfg)
	return err
}

// networkSettings say how a serving node finds its peers, and they it.
type networkSettings struct {
	finding
	Announce, Connect  []string
	Relay, StayRelayed bool
}

func (s *networkSettings) addFlags(flags *pflag.FlagSet) {
	s.addAnnounceFlag(flags)
	flags.Var(words(&s.Connect), "connect", "keep a link to `PEER`, which can then call this node by its ID alone")
	s.finding.addFlags(flags)
	flags.BoolVar(&s.StayRelayed, "stay-relayed", false, "never replace a relayed link with a direct one")
}

func (s *networkSettings) addAnnounceFlag(flags *pflag.FlagSet) {
	flags.Var(words(&s.Announce), "announce", "tell peers to dial `HOST:PORT`, such as a cloud machine's public address")
}

func (s *networkSettings) apply(cfg *node.Config) {
	s.finding.apply(cfg)
	cfg.Announce, cfg.Connect = flagOr(s.Announce, cfg.Announce), flagOr(s.Connect, cfg.Connect)
	cfg.Relay, cfg.StayRelayed = s.Relay || cfg.Relay, s.StayRelayed || cfg.StayRelayed
}
