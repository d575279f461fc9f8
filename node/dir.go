package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/env"
	"github.com/wilco-p2p/wilco/transport"
)

// What a node keeps in its directory.
const (
	identityFile = "identity"
	bookFile     = "addresses"
	peersFile    = "peers.json"
	ledgerDir    = "ledger"
	outboxDir    = "outbox"
	// turnFile is locked by whoever is about to take the directory, and for as
	// long as a call-only node borrows it.
	turnFile = "turn"
)

const (
	turnWait = time.Minute
	turnPoll = 10 * time.Millisecond
)

// ErrDirHeld means that another node serves from the directory. It comes from
// New, and from a call-only node that needs the directory's outbox or ledger,
// or changes its saved peers.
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

// IdentityFile is where the node's key is kept, or "" for a throwaway one.
func (c *Config) IdentityFile() string { return cmp.Or(c.KeyFile, c.path(identityFile)) }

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
	err = c.inTurn(context.Background(), func() error {
		unlock, err = c.lock()
		return err
	})
	return unlock, err
}

// borrow holds the directory while use runs. A node that starts meanwhile waits.
func (c *Config) borrow(ctx context.Context, use func() error) error {
	return c.inTurn(ctx, func() error {
		unlock, err := c.lock()
		if err != nil {
			return err
		}
		return errors.Join(use(), unlock())
	})
}

func (c *Config) inTurn(ctx context.Context, do func() error) error {
	ctx, cancel := context.WithTimeout(ctx, turnWait)
	defer cancel()
	turn := flock.New(c.path(turnFile))
	if _, err := turn.TryLockContext(ctx, turnPoll); err != nil {
		return fmt.Errorf("waiting for other processes to finish with %s: %w", c.Dir, err)
	}
	defer turn.Close()
	return do()
}

func (c *Config) lock() (unlock func() error, err error) {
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
	if c.Ledger != nil || c.CallOnly {
		return c.Ledger, nil
	}
	return c.openLedger()
}

func (c *Config) openLedger() (*dedup.Ledger, error) {
	opts := dedup.Options{KeyRetention: c.Limits.KeyRetention, Logger: c.Logger, FS: c.Env.FS}
	if c.Dir != "" {
		return dedup.Open(c.path(ledgerDir), opts)
	}
	return dedup.NewMemory(opts), nil
}
