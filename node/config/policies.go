package config

import (
	"cmp"
	"strings"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/internal/sorted"
)

func (r *reader) pools() map[string]node.Pool {
	pools := map[string]node.Pool{}
	for name, p := range sorted.All(r.doc.Pools) {
		k := key{"pools", name}
		out := node.Pool{
			Concurrency:  nonzero(r, k.at("concurrency"), p.Concurrency),
			QueueTimeout: r.duration(k.at("queue_timeout"), p.QueueTimeout),
			Timeout:      r.duration(k.at("timeout"), p.Timeout),
			Callers:      trimAll(p.Callers),
			Ops:          trimAll(p.Operations),
		}
		if p.Concurrency == nil {
			r.failf(k.at("concurrency"), "it is missing; a pool needs a size")
		}
		if p.Queue != nil {
			out.Queue = cmp.Or(*p.Queue, -1) // In the file 0 means no queue, and in Go the default.
		}
		for i, op := range out.Ops {
			r.mention(k.at("operations", i), op)
		}
		pools[name] = out
	}
	return pools
}

func (r *reader) routes() (routes []node.Route) {
	for i, in := range r.doc.Routes {
		k := key{"routes", i}
		out := node.Route{Peer: strings.TrimSpace(in.Peer), Op: strings.TrimSpace(in.Operation)}
		var names []string
		add := func(name string, given bool, o node.CallOption) {
			if given {
				out.Options, names = append(out.Options, o), append(names, name)
			}
		}
		add("timeout", in.Timeout != nil, node.Timeout(r.duration(k.at("timeout"), in.Timeout)))
		add("share", in.Share != nil, node.Share(nonzero(r, k.at("share"), in.Share)))
		add("pool", in.Pool != "", node.Through(strings.TrimSpace(in.Pool)))
		add("hedge", in.Hedge != nil, node.Hedge(r.duration(k.at("hedge"), in.Hedge)))
		add("schema", in.Schema != nil, node.Check(r.schema(k.at("schema"), in.Schema)))
		add("breaker", in.Breaker != nil, node.WithBreaker(r.breaker(k.at("breaker"), in.Breaker)))
		add("fallbacks", in.Fallbacks != nil, node.Fallbacks(r.fallbacks(k.at("fallbacks"), in.Fallbacks)...))
		add("reserve", in.Reserve != nil, node.Reserve(r.duration(k.at("reserve"), in.Reserve)))
		routes, r.optionNames = append(routes, out), append(r.optionNames, names)
	}
	return routes
}

func (r *reader) fallbacks(list key, all []fallback) (out []node.Fallback) {
	for i, f := range all {
		k := list.at(i)
		if f.Peer+f.Operation != "" {
			out = append(out, node.Alternate(strings.TrimSpace(f.Peer), strings.TrimSpace(f.Operation)))
		}
		if f.LastGood == int64(0) { // which means any age
			out = append(out, node.LastGood(0))
		} else if f.LastGood != nil {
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
		Failures: nonzero(r, k.at("failures"), b.Failures),
		Ratio:    nonzero(r, k.at("ratio"), b.Ratio),
		Calls:    nonzero(r, k.at("calls"), b.Calls),
		Window:   r.duration(k.at("window"), b.Window),
		Cooldown: r.duration(k.at("cooldown"), b.Cooldown),
		Off:      b.Off,
	}
}

func (r *reader) retryBudget() node.RetryBudget {
	k, b := key{"retry_budget"}, &r.doc.RetryBudget
	return node.RetryBudget{
		Burst:     nonzero(r, k.at("burst"), b.Burst),
		Ratio:     nonzero(r, k.at("ratio"), b.Ratio),
		PerSecond: nonzero(r, k.at("per_second"), b.PerSecond),
		Off:       b.Off,
	}
}
