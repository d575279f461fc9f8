// Package kvtest is a disk for tests that can fill up, hang, fail and lose power.
package kvtest

import (
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

// Disk is a file system in memory.
type Disk struct {
	vfs.FS
	// Full refuses whatever needs space, without warning.
	Full atomic.Bool
	// Broken fails every sync.
	Broken atomic.Bool
	// Capacity, if set, is the size against which free space is reported.
	Capacity atomic.Int64
	// Syncs counts them.
	Syncs atomic.Int64
	// OnWrite, if set before use, is called before each change to the disk.
	OnWrite func()

	mem *vfs.MemFS

	mu   sync.Mutex
	hold chan struct{}
}

// NewDisk returns an empty disk.
func NewDisk() *Disk { return wrap(vfs.NewCrashableMem()) }

func wrap(mem *vfs.MemFS) *Disk {
	d := &Disk{mem: mem}
	d.FS = errorfs.Wrap(mem, errorfs.InjectorFunc(d.inject))
	return d
}

// PowerLoss returns what would be left of the disk if the power failed now.
func (d *Disk) PowerLoss(cfg vfs.CrashCloneCfg) *Disk { return wrap(d.mem.CrashClone(cfg)) }

// HoldSyncs makes syncs hang until release is called.
func (d *Disk) HoldSyncs() (release func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	hold := make(chan struct{})
	d.hold = hold
	return func() { close(hold) }
}

// Used adds up the files in dir.
func (d *Disk) Used(dir string) (used int64) {
	names, _ := d.mem.List(dir)
	for _, name := range names {
		if info, err := d.mem.Stat(d.PathJoin(dir, name)); err == nil {
			used += info.Size()
		}
	}
	return used
}

// GetDiskUsage implements vfs.FS.
func (d *Disk) GetDiskUsage(dir string) (vfs.DiskUsage, error) {
	total := d.Capacity.Load()
	if total == 0 {
		return vfs.DiskUsage{}, vfs.ErrUnsupported
	}
	used := min(d.Used(dir), total)
	return vfs.DiskUsage{TotalBytes: uint64(total), UsedBytes: uint64(used), AvailBytes: uint64(total - used)}, nil //nolint:gosec // not negative
}

func (d *Disk) inject(op errorfs.Op) error {
	if d.OnWrite != nil && op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
		d.OnWrite()
	}
	switch op.Kind { //nolint:exhaustive // the rest never fail
	case errorfs.OpCreate, errorfs.OpReuseForWrite, errorfs.OpFileWrite, errorfs.OpFilePreallocate:
		if d.Full.Load() {
			return syscall.ENOSPC
		}
	case errorfs.OpFileSync, errorfs.OpFileSyncData, errorfs.OpFileSyncTo:
		return d.sync()
	}
	return nil
}

func (d *Disk) sync() error {
	d.mu.Lock()
	hold := d.hold
	d.mu.Unlock()
	if hold != nil {
		<-hold
	}
	if d.Syncs.Add(1); d.Broken.Load() {
		return syscall.EIO
	}
	return nil
}
