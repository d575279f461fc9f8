package main

import (
	"slices"

	"github.com/spf13/cobra"
)

func (a *app) relayCommand() *cobra.Command {
	s := &server{app: a}
	s.network.relay = overrideWith(true)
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
	s.addAdditive(flags, words(&s.allow), "allow", "let `PEER` use the relay")
	addBoolFlag(flags, &s.printTicket, "invite", "print a ticket with which one peer can join, and use the relay")
	s.network.addAnnounceFlag(flags)
	return cmd
}

// greetAsRelay says how to use a relay that listens at addrs.
func (s *server) greetAsRelay(addrs []string) {
	if addrs = slices.DeleteFunc(slices.Clone(addrs), isRelayed); len(addrs) > 0 {
		s.printf("relaying; its peers add: --via %s", shellQuote(farthest(addrs)))
	}
	if !s.printTicket.value && !s.allowsAnyone() {
		s.notef("wilco: warning: nobody is allowed to use this relay; add --allow with what wilco id prints for each peer")
	}
}
