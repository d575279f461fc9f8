package peers

import (
	"errors"
	"maps"
	"slices"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/saved"
	"github.com/wilco-p2p/wilco/transport"
)

// AllOps stands, in a grant, for all of the program's operations.
const AllOps = "*"

type grants map[transport.PeerID]Grant

// Grant is the operations that one peer may call, sorted.
type Grant []string

// grantOf is all operations if none is named.
func grantOf(ops []string) (Grant, error) {
	if len(ops) == 0 {
		return Grant{AllOps}, nil
	}
	return Grant(nil).with(ops), saved.CheckGrants(ops)
}

// Covers reports whether the grant includes op.
func (g Grant) Covers(op string) bool {
	return slices.Contains(g, op) || slices.Contains(g, AllOps) && (!core.Reserved(op) || op == core.OpEcho)
}

func (g Grant) with(ops Grant) Grant {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(g, ops))))
}

func (g Grant) without(ops Grant) Grant { return slices.DeleteFunc(slices.Clone(g), ops.Covers) }

func (g grants) clone() grants {
	clone := make(grants, len(g))
	maps.Copy(clone, g)
	return clone
}

// checkGrant catches a likely slip for the inspect operation.
func (d *Directory) checkGrant(ops []string) (Grant, error) {
	const slip = "inspect"
	if slices.Contains(ops, slip) && !slices.Contains(d.cfg.Ops(), slip) {
		return nil, errors.New(`no operation "inspect" is being served; the grant that shows this node's statistics is ` + core.OpInspect)
	}
	return grantOf(ops)
}
