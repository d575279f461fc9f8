package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

func (r *reader) read() {
	doc, cfg := &r.doc, &r.file.Node
	if doc.Version != nil && *doc.Version != 1 {
		r.failf(key{"version"}, "this program reads version 1, not %d", *doc.Version)
	}
	for i, addr := range doc.Listen {
		cfg.Listen = append(cfg.Listen, strings.TrimSpace(addr))
		r.check(key{"listen", i}, transport.CheckListen(cfg.Listen[i]))
	}
	cfg.DrainTimeout = r.duration(key{"drain_timeout"}, doc.DrainTimeout)
	cfg.Breaker = r.breaker(key{"breaker"}, &doc.Breaker)
	r.readLedger()
	r.readPeers()
	r.readNetwork()
	r.readGroups()
	r.readGrants()
	r.readOperations()
	r.readPools()
	r.readRoutes()
	r.readRetryBudget()
	r.readLimits()
	r.readMonitor()
}

// readLedger never quotes the value, which may hold a password.
func (r *reader) readLedger() {
	r.file.Ledger = strings.TrimSpace(r.doc.Ledger)
	kind, _, url := strings.Cut(strings.ToLower(r.file.Ledger), "://")
	if known := map[bool][]string{false: {"", "disk", "memory"}, true: {"postgres", "postgresql"}}; !slices.Contains(known[url], kind) {
		r.failf(key{"ledger"}, `it is "disk", "memory" or a URL that begins with postgres://`)
	}
}

func (r *reader) readPeers() {
	r.file.Node.Peers = map[string]string{}
	for name, addr := range sorted(r.doc.Peers) {
		k := key{"peers", name}
		r.checkName(k, name)
		_, err := transport.ParseAddress(addr)
		r.check(k, err)
		r.file.Node.Peers[name] = strings.TrimSpace(addr)
	}
}

func (r *reader) readNetwork() {
	doc, cfg := &r.doc, &r.file.Node
	cfg.StayRelayed, cfg.Relay, cfg.LAN = doc.StayRelayed, doc.Relay, doc.LAN
	cfg.DeadAfter = r.duration(key{"dead_after"}, doc.DeadAfter)
	r.check(key{"dead_after"}, transport.CheckDeadAfter(cfg.DeadAfter))
	cfg.DialTimeout = r.duration(key{"dial_timeout"}, doc.DialTimeout)
	r.check(key{"dial_timeout"}, transport.CheckDialTimeout(cfg.DialTimeout))
	for i, addr := range doc.Announce {
		cfg.Announce = append(cfg.Announce, strings.TrimSpace(addr))
		r.check(key{"announce", i}, transport.CheckAnnounce(cfg.Announce[i]))
	}
	for i, text := range doc.Connect {
		peer, _ := r.peer(key{"connect", i}, text)
		cfg.Connect = append(cfg.Connect, peer)
	}
	for i, text := range doc.Via {
		relay, _ := r.peer(key{"via", i}, text)
		cfg.Via = append(cfg.Via, relay)
	}
}

func (r *reader) checkName(k key, name string) {
	_, err := transport.ParseAddress(name)
	if err == nil || name == "" || name != strings.TrimSpace(name) || strings.ContainsAny(name, "@/") {
		r.failf(k, "a name is not empty or a peer ID, and has no @, no / and no space at either end")
	}
}

// peer returns a peer's name or address as the node will read it, and its ID.
func (r *reader) peer(k key, text string) (string, transport.PeerID) {
	text = strings.TrimSpace(text)
	named := cmp.Or(r.doc.Peers[text], r.saved[text])
	id, err := once(r.addresses, text, func() (transport.PeerID, error) {
		addr, err := transport.ParseAddress(cmp.Or(named, text))
		return addr.Peer, err
	})
	switch {
	case err == nil || named != "": // a bad address is reported where it is written
	case strings.ContainsAny(text, "@/"):
		r.check(k, err)
	default:
		r.failf(k, "%q is neither a peer ID nor a name in [peers]", text)
	}
	return text, id
}

// peers is the members of a group, or else the one peer.
func (r *reader) peers(k key, text string) []string {
	if g, ok := r.file.Node.Groups[strings.TrimSpace(text)]; ok {
		return g.Members
	}
	text, _ = r.peer(k, text)
	return []string{text}
}

func (r *reader) readGroups() {
	r.file.Node.Groups = map[string]node.Group{}
	for name, g := range sorted(r.doc.Groups) {
		k := key{"groups", name}
		if r.checkName(k, name); r.doc.Peers[name]+r.saved[name] != "" {
			r.failf(k, "a peer has that name")
		}
		if len(g.Members) == 0 || len(g.Members) > node.MaxMembers {
			r.failf(k.at("members"), "a group has from 1 to %d members, not %d", node.MaxMembers, len(g.Members))
			continue
		}
		out, seen := node.Group{SharedLedger: g.SharedLedger}, map[transport.PeerID]bool{}
		for i, text := range g.Members {
			member, id := r.peer(k.at("members", i), text)
			if seen[id] && id != "" {
				r.failf(k.at("members", i), "%q has the identity of another member; each needs its own", member)
			}
			out.Members, seen[id] = append(out.Members, member), true
		}
		r.file.Node.Groups[name] = out
	}
}

func (r *reader) readGrants() {
	cfg := &r.file.Node
	for i, text := range r.doc.Allow {
		cfg.Allow = append(cfg.Allow, r.peers(key{"allow", i}, text)...)
	}
	cfg.Grants = map[string][]string{}
	for text, ops := range sorted(r.doc.Grants) {
		k := key{"grants", text}
		for i, op := range ops {
			if ops[i] = strings.TrimSpace(op); ops[i] != node.AllOps && ops[i] != node.OpInspect {
				r.servedOp(k.at(i), op)
			}
		}
		for _, peer := range r.peers(k, text) {
			cfg.Grants[peer] = append(cfg.Grants[peer], ops...)
		}
	}
}

func (r *reader) op(k key, name string) string {
	name = strings.TrimSpace(name)
	r.check(k, protocol.CheckOp(name))
	return name
}

// servedOp is op for one of this node's own.
func (r *reader) servedOp(k key, name string) string {
	name = r.op(k, name)
	r.file.named = append(r.file.named, mention{name, r.place(k)})
	return name
}

func (r *reader) readOperations() {
	r.file.Ops = map[string]Op{}
	for name, o := range sorted(r.doc.Operations) {
		k := key{"operations", name}
		if r.check(k, protocol.CheckOp(name)); strings.HasPrefix(name, protocol.ReservedPrefix) {
			r.failf(k, "names that begin with %q are reserved", protocol.ReservedPrefix)
		}
		op := Op{
			Idempotent: o.Idempotent, ClientRoots: o.ClientRoots, Timeout: r.duration(k.at("timeout"), o.Timeout),
			Pool: r.pool(k.at("pool"), o.Pool), Concurrency: r.count(k.at("concurrency"), o.Concurrency, 1),
		}
		r.readBackend(k, &o, &op)
		if o.ClientRoots && o.MCP == nil {
			r.failf(k.at("client_roots"), "only an operation with mcp has roots")
		}
		switch _, namesake := r.doc.Pools[name]; {
		case op.Pool != "" && o.Concurrency != nil:
			r.failf(k.at("concurrency"), "the operation is in pool %q, so set the concurrency there", op.Pool)
		case op.Pool == "" && namesake:
			r.failf(k, "a pool has that name; join it with pool = %q, or rename it", name)
		}
		r.file.Ops[name] = op
	}
}

func (r *reader) readBackend(k key, o *operation, op *Op) {
	for kind, target := range sorted(o.backends()) {
		if target == nil {
			continue
		}
		if op.Backend != "" {
			r.failf(k.at(kind), "the operation already has %s", op.Backend)
		}
		op.Backend, op.Target, op.Where = kind, strings.TrimSpace(strings.ReplaceAll(*target, "\r\n", "\n")), r.place(k.at(kind))
	}
	if op.Target == "" {
		r.failf(k, "nothing does the work; set %s", strings.Join(slices.Sorted(maps.Keys(o.backends())), " or "))
	}
}

func (r *reader) readLimits() {
	k, l := key{"limits"}, &r.doc.Limits
	out := node.Limits{
		Body: r.size(k.at("body"), l.Body), Hops: r.count(k.at("hops"), l.Hops, 1),
		PeerBytes: r.size(k.at("peer_bytes"), l.PeerBytes), NodeBytes: r.size(k.at("node_bytes"), l.NodeBytes),
		Timeout: r.duration(k.at("timeout"), l.Timeout), KeyRetention: r.duration(k.at("key_retention"), l.KeyRetention),
		Sends: r.count(k.at("sends"), l.Sends, 1), OutboxBytes: int64(r.size(k.at("outbox_bytes"), l.OutboxBytes)),
	}
	if len(r.mistakes) == 0 {
		r.check(k.at("body"), out.Check())
	}
	r.file.Node.Limits = out
}
