package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/wilco-p2p/wilco/node/internal/sorted"
	"github.com/wilco-p2p/wilco/protocol"
)

// operations reads [operations], which is no part of node.Config and so is checked here.
func (r *reader) operations() map[string]Op {
	ops := map[string]Op{}
	for name, o := range sorted.All(r.doc.Operations) {
		k := key{"operations", name}
		r.check(k, protocol.CheckOp(name))
		if strings.HasPrefix(name, protocol.ReservedPrefix) {
			r.failf(k, "names that begin with %q are reserved", protocol.ReservedPrefix)
		}
		op := Op{
			Idempotent: o.Idempotent, ClientRoots: o.ClientRoots, Timeout: r.duration(k.at("timeout"), o.Timeout),
			Pool: strings.TrimSpace(o.Pool),
		}
		r.readBackend(k, &o, &op)
		r.readConcurrency(k, name, &o, &op)
		if o.ClientRoots && o.MCP == nil {
			r.failf(k.at("client_roots"), "only an operation with mcp has roots")
		}
		ops[name] = op
	}
	return ops
}

func (r *reader) readBackend(k key, o *operation, op *Op) {
	for kind, target := range sorted.All(o.backends()) {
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

// readConcurrency checks that the operation either joins a pool or can have its own.
func (r *reader) readConcurrency(k key, name string, o *operation, op *Op) {
	_, poolExists := r.doc.Pools[op.Pool]
	_, nameTaken := r.doc.Pools[name]
	switch {
	case op.Pool != "" && !poolExists:
		r.failf(k.at("pool"), "there is no pool %q in [pools]", op.Pool)
	case op.Pool == "" && nameTaken:
		r.failf(k, "a pool has that name; join it with pool = %q, or rename it", name)
	case o.Concurrency == nil:
	case op.Pool != "":
		r.failf(k.at("concurrency"), "the operation is in pool %q, so set the concurrency there", op.Pool)
	case *o.Concurrency < 1:
		r.failf(k.at("concurrency"), "it must be at least 1, not %d", *o.Concurrency)
	default:
		op.Concurrency = *o.Concurrency
	}
}
