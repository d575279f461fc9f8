package main

import (
	"maps"
	"slices"
	"strings"

	"github.com/wilco-p2p/wilco/node"
)

// greet says where the node listens, and how to call it.
func (s *server) greet() error {
	addrs, ops := s.node.Addrs(), slices.Sorted(maps.Keys(s.ops))
	for _, addr := range addrs {
		if isRelayed(addr) {
			s.printf("behind a relay at %s", addr)
		} else {
			s.printf("listening on %s", addr)
		}
	}
	if s.cfg.Relay {
		s.greetAsRelay(addrs)
	}
	if len(addrs) == 0 {
		s.printf("running as %s, which only dials; --listen lets peers reach it", s.node.ID())
	}
	if url := s.monitor.MetricsURL(); url != "" {
		s.printf("metrics at %s", url)
	}
	for _, name := range ops {
		s.printf("serving %s (%s)", name, s.ops[name].backend.kind)
	}
	if len(ops) > 0 && len(addrs) > 0 {
		s.printf("try: wilco call %s %s hello", shellQuote(farthest(addrs)), ops[0])
	}
	if s.printTicket.value {
		if err := s.printInvite(); err != nil {
			return err
		}
	} else if len(ops) > 0 && !s.allowsAnyone() {
		s.notef("wilco: warning: nobody is allowed to call this node; run wilco invite, or add --allow with what wilco id prints for the caller")
	}
	s.printf("ready")
	return nil
}

func (s *server) allowsAnyone() bool {
	return slices.ContainsFunc(s.node.Peers(), func(p node.Peer) bool { return len(p.Grants) > 0 })
}

// farthest prefers an address that also works from another machine.
func farthest(addrs []string) string {
	i := slices.IndexFunc(addrs, func(addr string) bool {
		return !strings.Contains(addr, "@127.") && !strings.Contains(addr, "@[::1]")
	})
	return addrs[max(i, 0)]
}

// isRelayed reports whether one of Node.Addrs is behind a relay.
func isRelayed(addr string) bool { return strings.Count(addr, "@") > 1 }
