package main

import (
	"cmp"
	"fmt"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/bridge/command"
	"github.com/wilco-p2p/wilco/node/bridge/mcp"
)

// backend is what does an operation's work.
type backend struct {
	// kind is the name of its flag.
	kind string
	// concurrency is its default, or zero for the node's.
	concurrency int
	// mcp is set for an MCP server, whose sessions take the operation's concurrency
	// in place of its pool.
	mcp *mcp.Config
	// handler may add to what the server closes.
	handler func(*server) (node.Handler, error)
}

func execBackend(line string) (backend, error) {
	return backend{kind: "exec", concurrency: command.Concurrency, handler: func(s *server) (node.Handler, error) {
		return command.Handler(command.Config{Line: line, Env: s.childEnv(), Logger: s.log}), nil
	}}, nil
}

// addPools gives each operation that names no bulkhead one of its own name.
func (s *settings) addPools(cfg *node.Config) {
	if cfg.Pools == nil {
		cfg.Pools = map[string]node.Pool{}
	}
	for name, op := range s.Ops {
		op.Pool = cmp.Or(op.Pool, name)
		if server := op.Backend.mcp; server != nil {
			server.Sessions, server.ClientRoots = op.Concurrency, op.ClientRoots
			op.Concurrency = 0
		}
		pool := cfg.Pools[op.Pool]
		pool.Concurrency = cmp.Or(op.Concurrency, pool.Concurrency, op.Backend.concurrency)
		cfg.Pools[op.Pool] = pool
	}
}

func (s *server) handleOps() error {
	for name, op := range s.Ops {
		handler, err := op.Backend.handler(s)
		if err != nil {
			return fmt.Errorf("operation %q: %w", name, err)
		}
		opts := []node.OpOption{node.InPool(op.Pool)}
		if op.Idempotent {
			opts = append(opts, node.Idempotent())
		}
		if op.Timeout > 0 {
			opts = append(opts, node.DefaultTimeout(op.Timeout))
		}
		s.node.Handle(name, handler, opts...)
	}
	return nil
}
