package nodetest

import (
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/wilco-p2p/wilco/node/internal/home"
)

// Crash cuts the power: no packet leaves, and writes that were not synced are
// gone. Running handlers see their contexts end, and what they return is lost.
func (h *Host) Crash() {
	time.Sleep(time.Nanosecond) // let the present instant play out
	h.cutPower(vfs.CrashCloneCfg{})
	time.Sleep(time.Nanosecond)
}

// CrashInSync is Crash in the middle of the node's next sync, or after limit if
// none begins by then, and reports whether one did. The disk keeps a random
// half of the blocks that were not synced. The node's goroutines cannot be
// killed, so atCrash is called just before the power goes: whatever they do
// after that never happened.
func (h *Host) CrashInSync(limit time.Duration, atCrash func()) (inSync bool) {
	select {
	case <-h.syncs.began:
		inSync = true
		// Let whatever does not wait for the sync run on. Virtual time cannot pass
		// here, because it stands still while any goroutine waits for a mutex.
		for range 200 {
			runtime.Gosched()
		}
	case <-time.After(limit):
	}
	atCrash()
	h.cutPower(vfs.CrashCloneCfg{UnsyncedDataPercent: 50, RNG: h.random})
	if inSync {
		close(h.syncs.resume)
	}
	time.Sleep(time.Nanosecond)
	return inSync
}

func (h *Host) cutPower(kept vfs.CrashCloneCfg) {
	h.endpoint.Kill()
	if r := h.replica.Load(); r != nil {
		r.crash()
	}
	h.disk = h.disk.CrashClone(kept)
	// The dying node keeps its lock on the old file.
	if err := os.RemoveAll(filepath.Join(h.dir, home.LockFile)); err != nil {
		h.net.t.Error(err)
	}
	n := h.Node()
	h.net.dying.Go(func() { _ = n.Close() })
}

// syncTrap holds up one of a process's syncs, if somebody is waiting for one.
type syncTrap struct {
	began, resume chan struct{}
}

func newSyncTrap() syncTrap { return syncTrap{make(chan struct{}), make(chan struct{})} }

func (t syncTrap) wrap(disk vfs.FS) vfs.FS {
	return errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData {
			select {
			case t.began <- struct{}{}:
				<-t.resume
			default:
			}
		}
		return nil
	}))
}
