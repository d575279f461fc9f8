package config

import (
	"cmp"
	"strings"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/transport"
)

// pool checks a reference to one, which may be empty.
func (r *reader) pool(k key, name string) string {
	name = strings.TrimSpace(name)
	if _, ok := r.doc.Pools[name]; !ok && name != "" {
		r.failf(k, "there is no pool %q in [pools]", name)
	}
	return name
}

// role is a caller, for one operation or all.
type role struct {
	caller transport.PeerID
	op     string
}

func (r *reader) readPools() {
	r.file.Node.Pools = map[string]node.Pool{}
	taken := map[role]string{}
	for name, p := range sorted(r.doc.Pools) {
		k := key{"pools", name}
		out := node.Pool{
			Concurrency: r.count(k.at("concurrency"), p.Concurrency, 1), Queue: r.count(k.at("queue"), p.Queue, 0),
			QueueTimeout: r.duration(k.at("queue_timeout"), p.QueueTimeout), Timeout: r.duration(k.at("timeout"), p.Timeout),
		}
		if p.Concurrency == nil {
			r.failf(k.at("concurrency"), "it is missing; a pool needs a size")
		}
		if p.Queue != nil {
			out.Queue = cmp.Or(out.Queue, -1)
		}
		if len(p.Operations) > 0 && len(p.Callers) == 0 {
			r.failf(k.at("operations"), "it only narrows callers; an operation joins with pool = %q", name)
		}
		for i, op := range p.Operations {
			out.Ops = append(out.Ops, r.servedOp(k.at("operations", i), op))
		}
		for i, text := range p.Callers {
			for _, caller := range r.peers(k.at("callers", i), text) {
				out.Callers = append(out.Callers, caller)
				r.takeRoles(k.at("callers", i), taken, name, caller, out.Ops)
			}
		}
		r.file.Node.Pools[name] = out
	}
}

func (r *reader) takeRoles(k key, taken map[role]string, pool, caller string, ops []string) {
	if len(ops) == 0 {
		ops = []string{""}
	}
	_, id := r.peer(k, caller)
	for _, op := range ops {
		if other, ok := taken[role{id, op}]; ok && other != pool && id != "" {
			r.failf(k, "%q is in pool %q too", caller, other)
		}
		taken[role{id, op}] = pool
	}
}

func (r *reader) readRoutes() {
	for i, in := range r.doc.Routes {
		k := key{"routes", i}
		var out node.Route
		out.Peer, out.Op = r.callee(k, in.Peer, in.Operation)
		add := func(given bool, o node.CallOption) {
			if given {
				out.Options = append(out.Options, o)
			}
		}
		add(in.Timeout != nil, node.Timeout(r.duration(k.at("timeout"), in.Timeout)))
		add(in.Share != nil, node.Share(r.number(k.at("share"), in.Share, 1)))
		add(in.Pool != "", node.Through(r.pool(k.at("pool"), in.Pool)))
		add(in.Hedge != nil, node.Hedge(r.duration(k.at("hedge"), in.Hedge)))
		add(in.Schema != nil, node.Check(r.schema(k.at("schema"), in.Schema)))
		add(in.Breaker != nil, node.WithBreaker(r.breaker(k.at("breaker"), in.Breaker)))
		add(in.Fallbacks != nil, node.Fallbacks(r.fallbacks(k.at("fallbacks"), in.Fallbacks)...))
		add(in.Reserve != nil, node.Reserve(r.duration(k.at("reserve"), in.Reserve)))
		if _, group := r.doc.Groups[out.Peer]; in.Hedge != nil && out.Peer != "" && !group {
			r.failf(k.at("hedge"), "hedging needs a group, and %q is one peer", out.Peer)
		}
		r.file.Node.Routes = append(r.file.Node.Routes, out)
	}
}

// callee checks a peer or group and an operation, of which either may be empty.
func (r *reader) callee(k key, peer, op string) (string, string) {
	if peer != "" {
		r.peers(k.at("peer"), peer)
	}
	if op != "" {
		op = r.op(k.at("operation"), op)
	}
	return strings.TrimSpace(peer), op
}

func (r *reader) fallbacks(list key, all []fallback) (out []node.Fallback) {
	for i, f := range all {
		k := list.at(i)
		if f.Peer+f.Operation != "" {
			out = append(out, node.Alternate(r.callee(k, f.Peer, f.Operation)))
		}
		if f.LastGood != nil {
			out = append(out, node.LastGood(r.duration(k.at("last_good"), f.LastGood)))
		}
		if f.Partial != nil {
			out = append(out, node.Partial(*f.Partial))
		}
		if f.Static != nil {
			out = append(out, node.Static([]byte(*f.Static)))
		}
		if len(out) != i+1 {
			r.failf(k, "a fallback has just one of: a peer or operation, last_good, partial, static")
			break
		}
	}
	return out
}

func (r *reader) breaker(k key, b *breaker) node.Breaker {
	if b == nil {
		return node.Breaker{}
	}
	return node.Breaker{
		Failures: r.count(k.at("failures"), b.Failures, 1), Ratio: r.number(k.at("ratio"), b.Ratio, 1),
		Calls: r.count(k.at("calls"), b.Calls, 1), Window: r.duration(k.at("window"), b.Window),
		Cooldown: r.duration(k.at("cooldown"), b.Cooldown), Off: b.Off,
	}
}

func (r *reader) readRetryBudget() {
	k, b := key{"retry_budget"}, &r.doc.RetryBudget
	r.file.Node.RetryBudget = node.RetryBudget{
		Burst: r.count(k.at("burst"), b.Burst, 1), Ratio: r.number(k.at("ratio"), b.Ratio, 10),
		PerSecond: r.number(k.at("per_second"), b.PerSecond, 1e6), Off: b.Off,
	}
}
