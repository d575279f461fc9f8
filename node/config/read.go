package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/internal/sorted"
)

// read turns the document into a File. It checks only what is particular to the
// file, and leaves the rest to node.Config.Validate.
func (r *reader) read() {
	doc := &r.doc
	if doc.Version != nil && *doc.Version != 1 {
		r.failf(key{"version"}, "this program reads version 1, not %d", *doc.Version)
	}
	r.file.Node = node.Config{
		Listen:       trimAll(doc.Listen),
		Announce:     trimAll(doc.Announce),
		Connect:      trimAll(doc.Connect),
		Via:          trimAll(doc.Via),
		StayRelayed:  doc.StayRelayed,
		Relay:        doc.Relay,
		LAN:          doc.LAN,
		DeadAfter:    r.duration(key{"dead_after"}, doc.DeadAfter),
		DialTimeout:  r.duration(key{"dial_timeout"}, doc.DialTimeout),
		DrainTimeout: r.duration(key{"drain_timeout"}, doc.DrainTimeout),
		Peers:        r.peers(),
		Groups:       r.groups(),
		Allow:        trimAll(doc.Allow),
		Grants:       r.grants(),
		Pools:        r.pools(),
		Routes:       r.routes(),
		Breaker:      r.breaker(key{"breaker"}, &doc.Breaker),
		RetryBudget:  r.retryBudget(),
		Limits:       r.limits(),
	}
	r.file.Ledger, r.file.Ops, r.file.Monitor = r.ledger(), r.operations(), r.monitor()
}

// ledger never quotes the value, which may hold a password.
func (r *reader) ledger() string {
	where := strings.TrimSpace(r.doc.Ledger)
	known := []string{"", "disk", "memory"}
	kind, _, isURL := strings.Cut(strings.ToLower(where), "://")
	if isURL {
		known = []string{"postgres", "postgresql"}
	}
	if !slices.Contains(known, kind) {
		r.failf(key{"ledger"}, `it is "disk", "memory" or a URL that begins with postgres://`)
	}
	return where
}

func (r *reader) peers() map[string]string {
	peers := maps.Clone(r.doc.Peers)
	for name, addr := range peers {
		peers[name] = strings.TrimSpace(addr)
	}
	return peers
}

func (r *reader) groups() map[string]node.Group {
	groups := map[string]node.Group{}
	for name, g := range r.doc.Groups {
		groups[name] = node.Group{Members: trimAll(g.Members), SharedLedger: g.SharedLedger}
	}
	return groups
}

// grants joins [grants] with monitor.inspect.
func (r *reader) grants() map[string][]string {
	grants := map[string][]string{}
	add := func(k key, peer string, ops ...string) {
		peer = strings.TrimSpace(peer)
		grants[peer] = append(grants[peer], ops...)
		if r.grantKeys[peer] == nil {
			r.grantKeys[peer] = k
		}
	}
	for peer, list := range sorted.All(r.doc.Grants) {
		k, ops := key{"grants", peer}, trimAll(list)
		add(k, peer, ops...)
		for i, op := range ops {
			if op != node.AllOps && op != node.OpInspect {
				r.mention(k.at(i), op)
			}
		}
	}
	for i, peer := range r.doc.Monitor.Inspect {
		add(key{"monitor", "inspect", i}, peer, node.OpInspect)
	}
	return grants
}

// mention records that k names one of this node's operations, for File.CheckServed.
func (r *reader) mention(k key, op string) {
	r.file.mentions = append(r.file.mentions, mention{op, r.place(k)})
}

func (r *reader) limits() node.Limits {
	k, l := key{"limits"}, &r.doc.Limits
	return node.Limits{
		Body:         r.size(k.at("body"), l.Body),
		Hops:         nonzero(r, k.at("hops"), l.Hops),
		PeerBytes:    r.size(k.at("peer_bytes"), l.PeerBytes),
		NodeBytes:    r.size(k.at("node_bytes"), l.NodeBytes),
		Timeout:      r.duration(k.at("timeout"), l.Timeout),
		KeyRetention: r.duration(k.at("key_retention"), l.KeyRetention),
		Sends:        nonzero(r, k.at("sends"), l.Sends),
		OutboxBytes:  int64(r.size(k.at("outbox_bytes"), l.OutboxBytes)),
	}
}
