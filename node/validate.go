package node

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/wilco-p2p/wilco/node/internal/caller"
	"github.com/wilco-p2p/wilco/node/internal/peers"
	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/node/internal/sorted"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// maxBodyLimit is the most that Limits.Body may be.
const maxBodyLimit = 1 << 30

// Validate returns the first mistake in c as a *ConfigError, or nil. saved are the
// peers in the node's directory, as SavedNames gives them. New makes the same checks,
// but lets a route name a peer that the program is yet to join or add.
func (c *Config) Validate(saved map[string]string) error {
	return (&validator{Config: c}).run(saved)
}

func (v *validator) run(saved map[string]string) error {
	v.settings()
	v.limits()
	v.names(saved)
	v.grants()
	v.pools()
	v.routes()
	return v.err
}

func (v *validator) settings() {
	v.require(v.Identity == nil || v.KeyFile == "", at{"Identity"}, "KeyFile gives an identity too; set only one of them")
	v.require(v.Identity == nil || len(v.Identity) == ed25519.PrivateKeySize, at{"Identity"}, "an Ed25519 private key has %d bytes, not %d", ed25519.PrivateKeySize, len(v.Identity))
	v.require(v.KeyFile == "" && v.Identity == nil || v.Ledger != nil || v.CallOnly, at{"Ledger"},
		"an Identity or a key file needs an explicit ledger: a memory one, which forgets keys at each restart, or a lasting one")
	v.require(!v.CallOnly || v.Ledger == nil && len(v.Listen)+len(v.Announce)+len(v.Connect) == 0 && !v.Relay, at{"CallOnly"},
		"a call-only node has no ledger, does not listen and keeps no link open")
	for i, addr := range v.Listen {
		err := transport.CheckListen(addr)
		v.require(err == nil, at{"Listen", i}, "cannot listen on %q: %w", addr, err)
	}
	for i, addr := range v.Announce {
		err := transport.CheckAnnounce(addr)
		v.require(err == nil, at{"Announce", i}, "cannot announce %q: %w", addr, err)
	}
	for i, intercept := range v.HandlerInterceptors {
		v.require(intercept != nil, at{"HandlerInterceptors", i}, "it is nil")
	}
	for i, intercept := range v.CallInterceptors {
		v.require(intercept != nil, at{"CallInterceptors", i}, "it is nil")
	}
	v.check(at{"DeadAfter"}, transport.CheckDeadAfter(v.DeadAfter))
	v.check(at{"DialTimeout"}, transport.CheckDialTimeout(v.DialTimeout))
	v.notNegative(nil, fields{"DrainTimeout": int64(v.DrainTimeout)})
	v.check(at{"Breaker"}, checkBreaker(v.Breaker))
	for field, n := range sorted.All(map[string]float64{"Burst": float64(v.RetryBudget.Burst), "Ratio": v.RetryBudget.Ratio, "PerSecond": v.RetryBudget.PerSecond}) {
		v.require(n >= 0 && !math.IsInf(n, 1), at{"RetryBudget", field}, "a retry budget's numbers are finite and not negative, unlike %g", n)
	}
}

// checkBreaker also serves WithBreaker. The path of its error begins inside b.
func checkBreaker(b Breaker) error {
	var v validator
	v.notNegative(nil, fields{"Failures": int64(b.Failures), "Calls": int64(b.Calls), "Window": int64(b.Window), "Cooldown": int64(b.Cooldown)})
	v.require(b.Ratio >= 0 && b.Ratio <= 1, at{"Ratio"}, "a breaker's ratio is from 0 to 1, not %g", b.Ratio)
	return v.err
}

func (v *validator) limits() {
	l := v.Limits.withDefaults()
	v.notNegative(at{"Limits"}, fields{
		"Body": int64(l.Body), "Hops": int64(l.Hops), "PeerBytes": int64(l.PeerBytes), "NodeBytes": int64(l.NodeBytes),
		"Timeout": int64(l.Timeout), "KeyRetention": int64(l.KeyRetention), "Sends": int64(l.Sends), "OutboxBytes": l.OutboxBytes,
	})
	room := min(maxBodyLimit, l.PeerBytes-policy.MessageCost, l.NodeBytes-policy.MessageCost)
	v.require(l.Body <= room, at{"Limits", "Body"}, "the body limit, %d, is over the %d that the limits on bytes in flight leave room for", l.Body, room)
}

// names checks Peers and Groups, and prepares v to look names up.
func (v *validator) names(saved map[string]string) {
	addrs, members := map[string]transport.Address{}, map[string][]string{}
	for name, text := range saved {
		addrs[name], _ = transport.ParseAddress(text) // It was checked when it was saved.
	}
	for name, text := range sorted.All(v.Peers) {
		addr, err := transport.ParseAddress(text)
		v.name(at{"Peers", MapKey(name)}, name)
		v.check(at{"Peers", MapKey(name)}, err)
		addrs[name] = addr
	}
	for name, g := range v.Groups {
		members[name] = g.Members
	}
	v.resolve = func(peer string) (transport.Address, error) { return peers.Parse(peer, addrs, members) }
	v.members = map[string][]transport.PeerID{}
	for name, g := range sorted.All(v.Groups) {
		path := at{"Groups", MapKey(name)}
		v.name(path, name)
		_, err := v.resolve(name)
		v.require(err != nil, path, "a peer has that name")
		v.require(len(g.Members) > 0 && len(g.Members) <= maxMembers, path.then("Members"), "it has %d members, and needs from 1 to %d", len(g.Members), maxMembers)
		for i, member := range g.Members {
			id := v.peer(path.then("Members", i), member)
			v.require(!slices.Contains(v.members[name], id), path.then("Members", i), "%q is a member twice; each needs an identity of its own", member)
			if v.err != nil {
				return
			}
			v.members[name] = append(v.members[name], id)
		}
	}
	for i, peer := range v.Connect {
		v.peer(at{"Connect", i}, peer)
	}
	for i, relay := range v.Via {
		v.peer(at{"Via", i}, relay)
	}
}

func (v *validator) name(path at, name string) {
	_, notAddress := transport.ParseAddress(name)
	v.require(notAddress != nil && name != "" && name == strings.TrimSpace(name) && !strings.ContainsAny(name, "@/"), path,
		"a name is not empty or a peer ID, and has no @, no / and no space at either end")
}

func (v *validator) peer(path at, text string) transport.PeerID {
	if v.err != nil {
		return ""
	}
	addr, err := v.resolve(text)
	v.check(path, err)
	return addr.Peer
}

// peerOrGroup returns the members of a group, or else the one peer.
func (v *validator) peerOrGroup(path at, text string) []transport.PeerID {
	if group, ok := peers.Lookup(v.members, text); ok {
		return v.members[group]
	}
	return []transport.PeerID{v.peer(path, text)}
}

func (v *validator) grants() {
	for i, text := range v.Allow {
		v.peerOrGroup(at{"Allow", i}, text)
	}
	for text, ops := range sorted.All(v.Grants) {
		v.peerOrGroup(at{"Grants", MapKey(text)}, text)
		for i, op := range ops {
			if op != AllOps {
				v.check(at{"Grants", MapKey(text), i}, protocol.CheckOp(op))
			}
		}
	}
}

func (v *validator) pools() {
	// A role is a caller, for one operation or, if op is empty, for all.
	type role struct {
		caller transport.PeerID
		op     string
	}
	poolOf := map[role]string{}
	for name, p := range sorted.All(v.Pools) {
		path, ops := at{"Pools", MapKey(name)}, p.Ops
		v.notNegative(path, fields{"Concurrency": int64(p.Concurrency), "QueueTimeout": int64(p.QueueTimeout), "Timeout": int64(p.Timeout)})
		v.require(len(ops) == 0 || len(p.Callers) > 0, path.then("Ops"), "the pool has no Callers for this to narrow; an operation joins a pool by naming it")
		for i, op := range ops {
			v.check(path.then("Ops", i), protocol.CheckOp(op))
		}
		if len(ops) == 0 {
			ops = []string{""}
		}
		for i, text := range p.Callers {
			for _, caller := range v.peerOrGroup(path.then("Callers", i), text) {
				for _, op := range ops {
					if other, taken := poolOf[role{caller, op}]; taken && other != name {
						v.check(path.then("Callers", i), fmt.Errorf("%q is in pool %q too", text, other))
						return
					}
					poolOf[role{caller, op}] = name
				}
			}
		}
	}
}

func (v *validator) routes() {
	for i, r := range v.Routes {
		v.callee(at{"Routes", i}, r.Peer, r.Op)
		for j, opt := range r.Options {
			v.option(at{"Routes", i, "Options", j}, opt)
		}
	}
}

// callee checks a peer or group and an operation, of which either may be empty.
func (v *validator) callee(path at, peer, op string) {
	if peer != "" && !v.laterPeers || strings.ContainsAny(peer, "@/") {
		v.peerOrGroup(path.then("Peer"), peer)
	}
	if op != "" {
		v.check(path.then("Op"), protocol.CheckOp(op))
	}
}

// option checks one option of a route.
func (v *validator) option(path at, opt CallOption) {
	if opt == nil {
		v.check(path, errors.New("it is nil"))
		return
	}
	o := caller.Options{Plan: new(caller.Plan)}
	opt(&o)
	v.require(!o.Keyed && !o.Stepped && o.Info == nil && o.Degraded == nil, path, "the options Key, Step, Report and AcceptDegraded belong to one call")
	v.check(path, o.Plan.Mistake)
	_, poolExists := v.Pools[o.Plan.Pool]
	v.require(o.Plan.Pool == "" || poolExists, path, "there is no pool %q", o.Plan.Pool)
	for i, f := range o.Plan.Fallbacks {
		v.callee(path.then(i), f.Peer, f.Op)
	}
}
