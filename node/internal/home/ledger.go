package home

import (
	"context"
	"errors"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/protocol"
)

// OpenLedger opens the directory's ledger. With no directory it is a new one in memory.
func (d *Dir) OpenLedger(rt *core.Runtime, keyRetention time.Duration) (*dedup.Ledger, error) {
	opts := dedup.Options{KeyRetention: keyRetention, Logger: rt.Log, FS: d.FS}
	if d.Path != "" {
		return dedup.Open(d.File(LedgerDir), opts)
	}
	// Its records are in memory, so they keep to the node's limits on that.
	opts.MaxCallerBytes = int64(max(rt.Limits.PeerBytes, protocol.DefaultPeerBytes))
	opts.MaxBytes = int64(max(rt.Limits.NodeBytes, protocol.DefaultNodeBytes))
	return dedup.NewMemory(opts), nil
}

// BorrowLedger opens the directory's ledger, if it has one, for as long as use runs.
func (d *Dir) BorrowLedger(ctx context.Context, rt *core.Runtime, keyRetention time.Duration, use func(*dedup.Ledger) error) error {
	return d.Use(ctx, func() error {
		if !d.Has(LedgerDir) {
			return nil
		}
		ledger, err := d.OpenLedger(rt, keyRetention)
		if err != nil {
			return err
		}
		return errors.Join(use(ledger), ledger.Close())
	})
}
