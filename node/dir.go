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
	"github.com/wilco-p2p/wilco/internal/kv"
	"github.com/wilco-p2p/wilco/node/internal/env"
	"github.com/wilco-p2p/wilco/node/internal/outbox"
	"github.com/wilco-p2p/wilco/protocol"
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

// anchor notices when the directory that the node holds has gone.
func (c *Config) anchor() (kv.Anchor, error) {
	if c.Dir == "" || c.CallOnly || c.Env.FS != nil {
		return kv.Anchor{}, nil
	}
	return kv.NewAnchor(c.path(env.LockFile))
}

// checkHome comes before the outbox is opened. Once the directory has gone, that
// would make an outbox which no node with this identity would ever find.
func (n *Node) checkHome() error {
	err := n.courier.home.Check()
	if c := &n.cfg; c.CallOnly && c.KeyFile == "" { // It holds no file open.
		identity, unread := transport.LoadIdentity(c.path(identityFile))
		if unread != nil || identity.ID().String() != n.ID() {
			err = errors.Join(kv.ErrGone, unread)
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", n.cfg.Dir, err)
	}
	return nil
}

// Renewal says what Renew found in a directory.
type Renewal struct {
	// Ledger is the ledger's new ID, or zero if there is no ledger.
	Ledger ID
	Outbox bool
}

// Renew treats dir, from which no node may be serving, as a restored backup: its
// ledger gets a new ID, and its outbox asks before it sends. A node does that by
// itself when it finds that its directory is a copy. Use Renew after a restore
// that it cannot notice, such as that of a snapshot of a whole disk.
func Renew(ctx context.Context, dir string) (r Renewal, err error) {
	c := &Config{Dir: dir}
	r.Outbox = c.has(outboxDir)
	if !r.Outbox && !c.has(ledgerDir) {
		return r, nil
	}
	err = c.borrow(ctx, func() (err error) {
		if r.Outbox {
			err = outbox.Renew(c.path(outboxDir), outbox.Options{})
		}
		if err == nil && c.has(ledgerDir) {
			r.Ledger, err = dedup.Renew(c.path(ledgerDir), dedup.Options{})
		}
		return err
	})
	return r, err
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
	// Its records are in memory, so they keep to the node's limits on that.
	opts.MaxCallerBytes = int64(max(c.Limits.PeerBytes, protocol.DefaultPeerBytes))
	opts.MaxBytes = int64(max(c.Limits.NodeBytes, protocol.DefaultNodeBytes))
	return dedup.NewMemory(opts), nil
}
