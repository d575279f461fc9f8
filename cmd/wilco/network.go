package main

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/transport"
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

// flagOr is a list from a flag, or else the one from the file.
func flagOr(flag, file []string) []string {
	if len(flag) > 0 {
		return flag
	}
	return file
}

// startError says what to do about a node that did not start.
func startError(err error) error {
	switch {
	case errors.Is(err, transport.ErrCannotListen):
		return advise(err, "Choose another address with --listen.")
	case errors.Is(err, node.ErrBadRequest):
		return usageError{err}
	}
	return err
}

// isRelayed reports whether one of Node.Addrs is behind a relay.
func isRelayed(addr string) bool { return strings.Count(addr, "@") > 1 }

func (a *app) relayCommand() *cobra.Command {
	s := &server{app: a}
	s.Network.Relay = true
	cmd := &cobra.Command{
		Use:   "relay",
		Short: "Run a meeting point for peers that cannot dial each other",
		Long: `Run a relay, on a machine that all its peers can dial. They name it with --via. It joins
only peers that it has allowed, both the caller and the one called, and cannot read what
they say. Where their routers permit, they soon talk directly.

Each flag may instead be set in the environment, as WILCO_LISTEN for --listen.`,
		Example: "  wilco relay --announce relay.example.org:4710 --allow 12D3KooW… --allow 12D3KooW…",
		Args:    arguments,
		RunE:    s.runCommand,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	s.addListenFlag(flags)
	flags.Var(words(&s.Allow), "allow", "let `PEER` use the relay")
	flags.BoolVar(&s.Invite, "invite", false, "print a ticket with which one peer can join, and use the relay")
	s.Network.addAnnounceFlag(flags)
	return cmd
}

// greetAsRelay says how to use a relay that listens at addrs.
func (s *server) greetAsRelay(addrs []string) {
	if addrs = slices.DeleteFunc(slices.Clone(addrs), isRelayed); len(addrs) > 0 {
		s.printf("relaying; its peers add: --via %s", shellQuote(farthest(addrs)))
	}
	if !s.Invite && !s.allowsAnyone() {
		s.notef("wilco: warning: nobody is allowed to use this relay; add --allow with what wilco id prints for each peer")
	}
}
