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
	// handler builds the handler, and may register cleanup with the server's onClose.
	handler func(*server) (node.Handler, error)
}

func execBackend(line string) (backend, error) {
	return backend{kind: "exec", concurrency: command.Concurrency, handler: func(s *server) (node.Handler, error) {
		return command.Handler(command.Config{Line: line, Env: s.childEnv(), Logger: s.log}), nil
	}}, nil
}

// addPools makes a pool for each operation that joins none, named after the operation.
func (s *settings) addPools(cfg *node.Config) {
	if cfg.Pools == nil {
		cfg.Pools = map[string]node.Pool{}
	}
	for name, op := range s.ops {
		op.pool = cmp.Or(op.pool, name)
		if server := op.backend.mcp; server != nil {
			server.Sessions, server.ClientRoots = op.concurrency, op.clientRoots
			op.concurrency = 0
		}
		pool := cfg.Pools[op.pool]
		pool.Concurrency = cmp.Or(op.concurrency, pool.Concurrency, op.backend.concurrency)
		cfg.Pools[op.pool] = pool
	}
}

func (s *server) handleOps() error {
	for name, op := range s.ops {
		handler, err := op.backend.handler(s)
		if err != nil {
			return fmt.Errorf("operation %q: %w", name, err)
		}
		opts := []node.OpOption{node.InPool(op.pool)}
		if op.idempotent {
			opts = append(opts, node.Idempotent())
		}
		if op.timeout > 0 {
			opts = append(opts, node.DefaultTimeout(op.timeout))
		}
		s.node.Handle(name, handler, opts...)
	}
	return nil
}
