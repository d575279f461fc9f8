package node

import (
	"cmp"
	"context"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/home"
	"github.com/wilco-p2p/wilco/node/internal/outbox"
)

// ErrDirHeld means that another node serves from the directory. It comes from
// New, and from a call-only node that needs the directory's outbox or ledger,
// or changes its saved peers.
var ErrDirHeld = home.ErrHeld

// Identify returns the peer ID of the node in dir, creating it on first use.
func Identify(dir string) (string, error) {
	identity, err := (&home.Dir{Path: dir}).Identity(nil, "")
	if err != nil {
		return "", err
	}
	return identity.ID().String(), nil
}

// IdentityFile is where the node's key is kept, or "" if it is in no file.
func (c *Config) IdentityFile() string {
	if c.Identity != nil {
		return ""
	}
	return cmp.Or(c.KeyFile, (&home.Dir{Path: c.Dir}).File(home.IdentityFile))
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

// withLedger passes the ledger, if there is one, to use. A call-only node
// borrows its directory's.
func (n *Node) withLedger(ctx context.Context, use func(*dedup.Ledger) error) error {
	if n.ledger != nil {
		return use(n.ledger)
	}
	return n.home.BorrowLedger(ctx, n.rt, n.cfg.Limits.KeyRetention, use)
}
