// Package home is a node's directory: the names of what is kept there, and the
// locks by which several processes share it.
//
// There are two file locks. The turn is taken first, by whoever is about to take
// the directory. The lock itself is then held by a node for as long as it serves,
// and by any other process only while it also has the turn.
package home

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/gofrs/flock"

	"github.com/wilco-p2p/wilco/internal/kv"
	"github.com/wilco-p2p/wilco/transport"
)

// What a node keeps in its directory.
const (
	IdentityFile = "identity"
	BookFile     = "addresses"
	PeersFile    = "peers.json"
	LedgerDir    = "ledger"
	OutboxDir    = "outbox"
	LockFile     = "lock"
	turnFile     = "turn"
)

const (
	turnWait = time.Minute
	turnPoll = 10 * time.Millisecond
)

// ErrHeld means that another node serves from the directory.
var ErrHeld = errors.New("another node is serving from this directory")

// Dir is a node's directory. With no Path it stands for none, and keeps nothing.
type Dir struct {
	Path string
	// FS holds the ledger and the outbox in a test. Nil is the real one.
	FS vfs.FS

	held   *flock.Flock
	anchor kv.Anchor
	// identity is the peer ID that was read from the directory, if one was.
	identity transport.PeerID
}

// File is where name is kept, or "" if there is no directory.
func (d *Dir) File(name string) string {
	if d.Path == "" {
		return ""
	}
	return filepath.Join(d.Path, name)
}

// Has reports whether the directory holds a store of that name. If that cannot
// be told, opening the store will say why.
func (d *Dir) Has(name string) bool {
	if d.Path == "" {
		return false
	}
	_, err := cmp.Or(d.FS, vfs.Default).Stat(d.File(name))
	return !errors.Is(err, fs.ErrNotExist)
}

// Identity creates the directory if need be, and returns the node's identity: key, or
// the one in keyFile, or else the directory's own, which is made on first use. With
// none of those it is a new one each time.
func (d *Dir) Identity(key ed25519.PrivateKey, keyFile string) (*transport.Identity, error) {
	if d.Path != "" {
		if err := os.MkdirAll(d.Path, 0o700); err != nil {
			return nil, err
		}
	}
	switch {
	case key != nil:
		return transport.IdentityOf(key)
	case keyFile != "":
		return transport.LoadIdentity(keyFile)
	case d.Path == "":
		return transport.NewIdentity()
	}
	identity, err := transport.LoadOrCreateIdentity(d.File(IdentityFile))
	if err == nil {
		d.identity = identity.ID()
	}
	return identity, err
}

// Hold takes the directory, until Release or the end of the process.
func (d *Dir) Hold() error {
	if d.Path == "" {
		return nil
	}
	return d.inTurn(context.Background(), func() (err error) {
		d.held, err = d.lock()
		if err == nil && d.FS == nil {
			d.anchor, err = kv.NewAnchor(d.File(LockFile))
		}
		return err
	})
}

// Release undoes Hold, if that was called.
func (d *Dir) Release() error {
	if d.held == nil {
		return nil
	}
	return d.held.Unlock()
}

// borrowed reports whether there is a directory that this node does not hold.
func (d *Dir) borrowed() bool { return d.Path != "" && d.held == nil }

// Use calls use while the directory is this process's. Unless Hold has taken it, it is
// borrowed for that long, and a node that starts meanwhile waits.
func (d *Dir) Use(ctx context.Context, use func() error) error {
	if !d.borrowed() {
		return use()
	}
	return d.inTurn(ctx, func() error {
		lock, err := d.lock()
		if err != nil {
			return err
		}
		return errors.Join(use(), lock.Unlock())
	})
}

func (d *Dir) inTurn(ctx context.Context, do func() error) error {
	ctx, cancel := context.WithTimeout(ctx, turnWait)
	defer cancel()
	turn := flock.New(d.File(turnFile))
	if _, err := turn.TryLockContext(ctx, turnPoll); err != nil {
		return fmt.Errorf("waiting for other processes to finish with %s: %w", d.Path, err)
	}
	defer turn.Close()
	return do()
}

func (d *Dir) lock() (*flock.Flock, error) {
	lock := flock.New(d.File(LockFile))
	held, err := lock.TryLock()
	if err == nil && !held {
		err = ErrHeld
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d.Path, err)
	}
	return lock, nil
}

// Check fails once the directory has been deleted or replaced. An outbox that was
// made there would never be found by a node with this identity.
func (d *Dir) Check() error {
	err := d.anchor.Check()
	if d.borrowed() && d.identity != "" { // It holds no file open.
		identity, unread := transport.LoadIdentity(d.File(IdentityFile))
		if unread != nil || identity.ID() != d.identity {
			err = errors.Join(kv.ErrGone, unread)
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", d.Path, err)
	}
	return nil
}
