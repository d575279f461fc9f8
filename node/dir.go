package node

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/env"
	"github.com/wilco-p2p/wilco/transport"
)

// What a node keeps in its directory.
const (
	identityFile = "identity"
	bookFile     = "addresses"
	ledgerDir    = "ledger"
)

// ErrDirHeld is New's error when another node serves from the directory.
var ErrDirHeld = errors.New("another node is serving from this directory")

// Identify returns the peer ID of the node in dir, creating it on first use.
func Identify(dir string) (string, error) {
	identity, err := (&Config{Dir: dir}).identity()
	if err != nil {
		return "", err
	}
	return identity.ID().String(), nil
}

// path is where name is kept, or "" for a node with no directory.
func (c *Config) path(name string) string {
	if c.Dir == "" {
		return ""
	}
	return filepath.Join(c.Dir, name)
}

func (c *Config) identity() (*transport.Identity, error) {
	if c.Dir != "" {
		if err := os.MkdirAll(c.Dir, 0o700); err != nil {
			return nil, err
		}
	}
	switch {
	case c.KeyFile != "":
		return transport.LoadIdentity(c.KeyFile)
	case c.Dir != "":
		return transport.LoadOrCreateIdentity(c.path(identityFile))
	}
	return transport.NewIdentity()
}

// hold takes the directory, until unlock or the end of the process.
func (c *Config) hold() (unlock func() error, err error) {
	if c.Dir == "" || c.CallOnly {
		return func() error { return nil }, nil
	}
	lock := flock.New(c.path(env.LockFile))
	held, err := lock.TryLock()
	if err == nil && !held {
		err = ErrDirHeld
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.Dir, err)
	}
	return lock.Unlock, nil
}

// ledger is nil for a node that only calls.
func (c *Config) ledger() (*dedup.Ledger, error) {
	opts := dedup.Options{KeyRetention: c.Limits.KeyRetention, Logger: c.Logger, FS: c.Env.FS}
	switch {
	case c.Ledger != nil || c.CallOnly:
		return c.Ledger, nil
	case c.Dir != "":
		return dedup.Open(c.path(ledgerDir), opts)
	}
	return dedup.NewMemory(opts), nil
}
