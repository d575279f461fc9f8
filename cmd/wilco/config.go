package main

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/config"
)

// loadConfig reads --config or else, if it is there, the directory's wilco.toml, once.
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

// backendParsers are by the key of an operation's table, which is also its flag.
func backendParsers() map[string]func(string) (backend, error) {
	return map[string]func(string) (backend, error){"exec": execBackend, "mcp": mcpBackend, "http": httpBackend}
}

// adopt takes from the file whatever no flag has said.
func (s *settings) adopt(file *config.File) (err error) {
	s.Ledger = cmp.Or(s.Ledger, file.Ledger)
	s.Monitor.adopt(file.Monitor)
	for name, given := range file.Ops {
		op := s.op(name)
		if op.Backend.handler == nil {
			if op.Backend, err = backendParsers()[given.Backend](given.Target); err != nil {
				return badConfig(&config.Error{Place: given.Where, Problem: err.Error()})
			}
		}
		op.Idempotent, op.Pool = op.Idempotent || given.Idempotent, given.Pool
		op.ClientRoots = op.ClientRoots || given.ClientRoots && op.Backend.mcp != nil
		op.Timeout, op.Concurrency = cmp.Or(op.Timeout, given.Timeout), cmp.Or(op.Concurrency, given.Concurrency)
	}
	if err := file.CheckServed(func(op string) bool { return s.Ops[op] != nil }); err != nil {
		return badConfig(err)
	}
	return nil
}
