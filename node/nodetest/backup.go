package nodetest

import (
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node/internal/outbox"
)

// Backup copies the host's ledger and outbox as they are on disk now. After a
// Crash, restore makes the next Restart find that copy, and know it for one.
func (h *Host) Backup() (restore func()) {
	backup := h.disk.CrashClone(vfs.CrashCloneCfg{})
	return func() {
		h.disk = backup.CrashClone(vfs.CrashCloneCfg{})
		// A simulated disk has no inodes by which a copy could be noticed.
		_, ledgerErr := dedup.Renew(filepath.Join(h.dir, "ledger"), dedup.Options{FS: h.disk})
		for _, err := range []error{ledgerErr, outbox.Renew(filepath.Join(h.dir, "outbox"), outbox.Options{FS: h.disk})} {
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				h.net.t.Error(err)
			}
		}
	}
}
