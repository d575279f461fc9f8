package main

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/config"
)

// loadConfig reads the file that --config names, or else the directory's wilco.toml
// if there is one. Later calls return the same File.
func (a *app) loadConfig() (*config.File, error) {
	if a.config != nil {
		return a.config, nil
	}
	saved, err := node.SavedNames(a.home)
	if err != nil {
		return nil, err
	}
	file, err := config.Load(cmp.Or(a.configFile, filepath.Join(a.home, config.Name)), saved)
	switch {
	case a.configFile == "" && errors.Is(err, fs.ErrNotExist):
		file = &config.File{}
	case err != nil:
		return nil, badConfig(err)
	}
	a.config = file
	return file, nil
}

func badConfig(err error) error {
	return advise(usageError{err}, "Mend the configuration, and run the command again.")
}

// backendParsers maps each kind of backend to its parser. The kind is both a key in
// an operation's table and the name of a flag.
func backendParsers() map[string]func(string) (backend, error) {
	return map[string]func(string) (backend, error){"exec": execBackend, "mcp": mcpBackend, "http": httpBackend}
}

// mergeOps adds the file's operations, with whatever no flag has said of them.
func (s *settings) mergeOps(file *config.File) error {
	for name, given := range file.Ops {
		if s.ops[name] == nil && s.emptied[given.Backend] {
			continue
		}
		op := s.op(name)
		if op.backend.handler == nil && !s.emptied[given.Backend] {
			parsed, err := backendParsers()[given.Backend](given.Target)
			if err != nil {
				return badConfig(&config.Error{Place: given.Where, Problem: err.Error()})
			}
			op.backend = parsed
		}
		op.pool = given.Pool
		if !s.emptied["idempotent"] {
			op.idempotent = op.idempotent || given.Idempotent
		}
		if !s.emptied["client-roots"] && op.backend.mcp != nil {
			op.clientRoots = op.clientRoots || given.ClientRoots
		}
		if !s.emptied["timeout"] {
			op.timeout = cmp.Or(op.timeout, given.Timeout)
		}
		if !s.emptied["concurrency"] {
			op.concurrency = cmp.Or(op.concurrency, given.Concurrency)
		}
	}
	// The file may name an operation of its own although a flag has discarded it.
	known := func(op string) bool { return s.ops[op] != nil || file.Ops[op].Backend != "" }
	if err := file.CheckServed(known); err != nil {
		return badConfig(err)
	}
	return nil
}

// dropEmptiedGrants takes back what the file grants, after an empty --allow or --inspect.
func (s *settings) dropEmptiedGrants(cfg *node.Config) {
	if s.emptied["allow"] {
		cfg.Allow = nil
	}
	if s.emptied["inspect"] {
		for peer, ops := range cfg.Grants {
			cfg.Grants[peer] = slices.DeleteFunc(ops, func(op string) bool { return op == node.OpInspect })
		}
	}
}
