package main

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/transport"
)

// knownPeers are the addresses of the saved and the configured peers, by name.
// Files that cannot be read name nobody.
func (a *app) knownPeers() map[string]string {
	names, _ := node.SavedNames(a.home)
	if file, err := a.loadConfig(); err == nil {
		maps.Copy(names, file.Node.Peers)
	}
	return names
}

// namesByID gives a peer that has several names the first in order.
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

// takesOnePeer is the PreRunE of a command whose first argument, if any, is a peer.
func (a *app) takesOnePeer(_ *cobra.Command, args []string) error {
	return a.checkNoGroup(args[:min(len(args), 1)]...)
}

func (a *app) checkNoGroup(peers ...string) error {
	for _, peer := range peers {
		if members := a.membersOf(peer); len(members) > 0 {
			return advise(usagef("%q is a group, and this command takes one peer", peer), "Name a member: %s", strings.Join(members, ", "))
		}
	}
	return nil
}
