package node

import (
	"cmp"
	"context"
	"errors"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/home"
	"github.com/wilco-p2p/wilco/node/internal/outbox"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// ErrDirHeld means that another node serves from the directory. It comes from
// New, and from a call-only node that needs the directory's outbox or ledger,
// or changes its saved peers.
var ErrDirHeld = home.ErrHeld

// Identify returns the peer ID of the node in dir, creating it on first use.
func Identify(dir string) (string, error) {
	identity, err := new(Config).identity(&home.Dir{Path: dir})
	if err != nil {
		return "", err
	}
	return identity.ID().String(), nil
}

// IdentityFile is where the node's key is kept, or "" for a throwaway one.
func (c *Config) IdentityFile() string {
	return cmp.Or(c.KeyFile, (&home.Dir{Path: c.Dir}).File(home.IdentityFile))
}

func (c *Config) identity(dir *home.Dir) (*transport.Identity, error) {
	switch err := dir.Create(); {
	case err != nil:
		return nil, err
	case c.KeyFile != "":
		return transport.LoadIdentity(c.KeyFile)
	}
	return dir.Identity()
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
	d := &home.Dir{Path: dir}
	r.Outbox = d.Has(home.OutboxDir)
	if !r.Outbox && !d.Has(home.LedgerDir) {
		return r, nil
	}
	err = d.Use(ctx, func() (err error) {
		if r.Outbox {
			err = outbox.Renew(d.File(home.OutboxDir), outbox.Options{})
		}
		if err == nil && d.Has(home.LedgerDir) {
			r.Ledger, err = dedup.Renew(d.File(home.LedgerDir), dedup.Options{})
		}
		return err
	})
	return r, err
}

func (n *Node) openLedger() (*dedup.Ledger, error) {
	c := &n.cfg
	opts := dedup.Options{KeyRetention: c.Limits.KeyRetention, Logger: c.Logger, FS: c.Env.FS}
	if c.Dir != "" {
		return dedup.Open(n.home.File(home.LedgerDir), opts)
	}
	// Its records are in memory, so they keep to the node's limits on that.
	opts.MaxCallerBytes = int64(max(c.Limits.PeerBytes, protocol.DefaultPeerBytes))
	opts.MaxBytes = int64(max(c.Limits.NodeBytes, protocol.DefaultNodeBytes))
	return dedup.NewMemory(opts), nil
}

// withLedger passes the ledger, if there is one, to use. A call-only node
// borrows its directory's.
func (n *Node) withLedger(ctx context.Context, use func(*dedup.Ledger) error) error {
	switch {
	case n.ledger != nil:
		return use(n.ledger)
	case n.cfg.Dir == "":
		return nil
	}
	return n.home.Use(ctx, func() error {
		if !n.home.Has(home.LedgerDir) {
			return nil
		}
		ledger, err := n.openLedger()
		if err != nil {
			return err
		}
		return errors.Join(use(ledger), ledger.Close())
	})
}
