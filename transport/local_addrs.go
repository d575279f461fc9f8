package transport

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// loadAddresses checks and takes in the addresses of the host's configuration.
func (h *Host) loadAddresses() error {
	c := h.config
	for _, text := range c.Announce {
		endpoints, err := parseAnnounced(strings.TrimSpace(text))
		if err != nil {
			return fmt.Errorf("cannot announce %q: %w", text, err)
		}
		h.announced = append(h.announced, endpoints...)
	}
	for _, a := range slices.Concat(c.Connect, c.Via) {
		if a.Peer == h.ID() {
			return fmt.Errorf("cannot connect to %v: that is this node's own ID", a)
		}
	}
	for _, relay := range c.Via {
		endpoints := endpointsOf(relay.Addrs)
		if len(endpoints) == 0 || slices.ContainsFunc(endpoints, endpoint.relayed) {
			return fmt.Errorf("the relay %v needs a direct address, as in ID@host:port", relay)
		}
		for _, e := range endpoints {
			h.via = append(h.via, e.through(relay.Peer))
		}
		h.behindRelays = !c.Handler.Hello(relay.Peer).Ledger.IsZero()
	}
	return nil
}

// CheckAnnounce reports why text cannot be an address of Config.Announce.
func CheckAnnounce(text string) error {
	_, err := parseAnnounced(text)
	return err
}

func parseAnnounced(text string) ([]endpoint, error) {
	e, both, err := parseListen(text)
	switch {
	case err != nil && text != "":
		return nil, err
	case e.host == "" || e.port == 0 || e.ip().IsUnspecified():
		return nil, errors.New("write the HOST:PORT that peers are to dial")
	case both:
		return []endpoint{e, e.twin()}, nil
	}
	return []endpoint{e}, nil
}

func (h *Host) isVia(id PeerID) bool {
	return slices.ContainsFunc(h.via, func(e endpoint) bool { return e.relay == id })
}

// Addrs lists where the host can be dialled, as it follows ID@ in an address:
// what it announces, its relays, and where it listens, with loopback last.
func (h *Host) Addrs() []string {
	var addrs []string
	for _, e := range h.reachableAt() {
		if !slices.Contains(addrs, e.place()) {
			addrs = append(addrs, e.place())
		}
	}
	return addrs
}

func (h *Host) reachableAt() []endpoint {
	if h.behindRelays {
		return slices.Concat(h.announced, h.via, h.listensAt())
	}
	return slices.Concat(h.announced, h.listensAt())
}

// listensAt spells out wildcards.
func (h *Host) listensAt() []endpoint {
	var far, near []endpoint
	for _, bound := range h.sockets.endpoints() {
		for _, e := range h.expand(bound) {
			if e.ip().IsLoopback() {
				near = append(near, e)
			} else {
				far = append(far, e)
			}
		}
	}
	return append(far, near...)
}

func (h *Host) expand(bound endpoint) []endpoint {
	if !bound.ip().IsUnspecified() {
		return []endpoint{bound}
	}
	ips, err := h.config.Network.LocalIPs()
	if err != nil {
		h.config.Logger.Warn("cannot list this machine's addresses", "error", err)
	}
	var endpoints []endpoint
	for _, ip := range ips {
		if ip.Is4() == bound.ip().Is4() && !ip.IsLinkLocalUnicast() {
			endpoints = append(endpoints, bound.at(ip))
		}
	}
	return endpoints
}
