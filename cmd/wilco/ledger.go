package main

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/dedup/postgres"
	"github.com/wilco-p2p/wilco/node"
)

// openLedger returns the ledger that --ledger names, or nil for the node's own.
// Its errors never quote where, which may hold a password.
func openLedger(ctx context.Context, where string, cfg *node.Config) (*dedup.Ledger, error) {
	opts := dedup.Options{KeyRetention: cfg.Limits.KeyRetention, Logger: cfg.Logger}
	switch kind := ledgerKind(where); {
	case kind == "" && cfg.KeyFile != "":
		return nil, usagef("a key file needs --ledger, because it outlasts the directory: disk if the directory lasts too, postgres://… or memory")
	case kind == "", kind == "disk" && cfg.KeyFile == "":
		return nil, nil
	case kind == "disk":
		return dedup.Open(diskLedger(cfg.Dir), opts)
	case kind == "memory":
		return dedup.NewMemory(opts), nil
	case kind == "postgres", kind == "postgresql":
		return postgres.Open(ctx, where, opts)
	}
	return nil, usagef("--ledger is disk, memory or a URL that begins with postgres://")
}

// ledgerKind is the word, or the URL's scheme.
func ledgerKind(where string) string {
	kind, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(where)), "://")
	return kind
}

func diskLedger(home string) string { return filepath.Join(home, "ledger") }
