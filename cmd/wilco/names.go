package main

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/transport"
)

// knownPeers are the addresses of the saved and the configured peers, by name.
// A file that cannot be read is skipped.
func (a *app) knownPeers() map[string]string {
	names, _ := node.SavedNames(a.home)
	if file, err := a.loadConfig(); err == nil {
		maps.Copy(names, file.Node.Peers)
	}
	return names
}

// namesByID maps peer IDs to names. Of several names, it takes the first in sorted order.
func (a *app) namesByID() map[string]string {
	known, names := a.knownPeers(), map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(known)) {
		if addr, err := transport.ParseAddress(known[name]); err == nil {
			names[addr.Peer.String()] = cmp.Or(names[addr.Peer.String()], name)
		}
	}
	return names
}

// membersOf is empty unless the configuration has a group of this name.
func (a *app) membersOf(name string) []string {
	file, err := a.loadConfig()
	if err != nil {
		return nil
	}
	return file.Node.Groups[strings.TrimSpace(name)].Members
}

// checkPeerNames has the node refuse any name that is not one peer's, for a command
// whose own requests would accept a group. A ping resolves its peer before it dials,
// so there is no need to wait for the answer.
func (c *client) checkPeerNames(ctx context.Context, names ...string) error {
	for _, name := range names {
		if _, err := c.Ping(ctx, name, time.Millisecond); errors.Is(err, node.ErrBadRequest) {
			return err
		}
	}
	return nil
}
