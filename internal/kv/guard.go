package kv

import (
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/wilco-p2p/wilco/internal/errno"
)

// retryInterval is how often a write that the disk refused is tried again.
const retryInterval = 100 * time.Millisecond

// guard is a file system on which no write fails, because Pebble answers a
// failed write by killing the process.
//
// A write that the disk refuses stalls until the disk takes it. Where that is
// no use (opening, closing) or not safe (a failed sync may have dropped its
// pages) the guard fails: it leaves the disk as a crash would have, and only
// pretends to write from then on. DB then believes nothing that Pebble says.
type guard struct {
	vfs.FS
	log     *slog.Logger
	patient atomic.Bool
	state   atomic.Pointer[health]
	anchor  Anchor
	// manifest is as far as Pebble's newest manifest has been synced.
	manifest atomic.Pointer[extent]

	mu      sync.Mutex // for changes of state
	waiters int
}

// health is immutable.
type health struct {
	err     error
	failed  bool
	stalled chan struct{} // closed once err is set
}

func newGuard(fsys vfs.FS, log *slog.Logger) *guard {
	g := &guard{FS: fsys, log: log}
	g.state.Store(&health{stalled: make(chan struct{})})
	return g
}

func (g *guard) err() error { return g.state.Load().err }

func (g *guard) failure() error {
	if h := g.state.Load(); h.failed {
		return h.err
	}
	return nil
}

// retry runs op until it succeeds, which it reports, or the guard has failed.
func (g *guard) retry(op func() error) bool {
	for stalled := false; g.failure() == nil; time.Sleep(retryInterval) {
		err := op()
		if err == nil {
			return true
		}
		if !g.patient.Load() {
			g.check(err)
			break
		}
		if !stalled {
			stalled = true
			g.stall(err)
			defer g.resume()
		}
	}
	return false
}

// once runs an op that must not be tried twice.
func (g *guard) once(op func() error) error {
	if g.failure() == nil {
		g.check(op())
	}
	return nil
}

// check fails the guard for good if err is not nil.
func (g *guard) check(err error) {
	if err == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.failure() == nil {
		g.log.Error("the disk failed a write; nothing more is written until a restart", "error", err)
		g.worsen(err, true)
	}
}

func (g *guard) stall(err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.waiters++; g.err() == nil {
		g.log.Warn("the disk refuses writes; refusing new work until it takes them", "error", err)
		g.worsen(err, false)
	}
}

func (g *guard) resume() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.waiters--; g.waiters == 0 && g.failure() == nil {
		g.log.Info("the disk takes writes again")
		g.state.Store(&health{stalled: make(chan struct{})})
	}
}

func (g *guard) worsen(err error, failed bool) {
	if errno.NoSpace(err) {
		err = fmt.Errorf("%w: %w", ErrNoSpace, err)
	}
	old := g.state.Load()
	g.state.Store(&health{err: err, failed: failed, stalled: old.stalled})
	if old.err == nil {
		close(old.stalled)
	}
}

// inPlace reports whether the guard still writes, having failed it if the
// directory is gone. Whatever is at its path now belongs to someone else.
func (g *guard) inPlace() bool {
	g.check(g.anchor.Check())
	return g.failure() == nil
}

// file opens a file for writing, or a stand-in if the guard has failed.
func (g *guard) file(open func() (vfs.File, error)) *guardedFile {
	var f vfs.File
	if !g.inPlace() || !g.retry(func() (err error) { f, err = open(); return err }) {
		f = vfs.NewMemFile(nil)
	}
	return &guardedFile{File: f, guard: g}
}

func (g *guard) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	// Pebble syncs the directory once for a manifest and the marker that names it,
	// so a power cut could keep the marker alone.
	if strings.HasPrefix(g.PathBase(name), "marker.") {
		if err := syncDir(g, g.PathDir(name)); err != nil {
			return nil, err
		}
	}
	f := g.file(func() (vfs.File, error) { return g.FS.Create(name, category) })
	if base := g.PathBase(name); strings.HasPrefix(base, manifestPrefix) {
		return &manifestFile{guardedFile: f, written: extent{Name: base}}, nil
	}
	return f, nil
}

func (g *guard) OpenDir(name string) (vfs.File, error) {
	return g.file(func() (vfs.File, error) { return g.FS.OpenDir(name) }), nil
}

func (g *guard) ReuseForWrite(oldName, newName string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return g.file(func() (vfs.File, error) {
		if info, err := g.Stat(oldName); err == nil && info.Size() > maxRecycledLog {
			if err := g.FS.Remove(oldName); err != nil {
				return nil, err
			}
		} else if f, err := g.FS.ReuseForWrite(oldName, newName, category); err == nil {
			return f, nil
		}
		return g.FS.Create(newName, category) // the old name may be gone by now
	}), nil
}

func (g *guard) Rename(oldName, newName string) error {
	if g.inPlace() {
		g.retry(func() error { return g.FS.Rename(oldName, newName) })
	}
	return nil
}

func (g *guard) Remove(name string) error {
	if g.inPlace() {
		return g.FS.Remove(name)
	}
	return nil
}

func (g *guard) Unwrap() vfs.FS { return g.FS }

type guardedFile struct {
	vfs.File
	guard *guard
}

func (f *guardedFile) Write(p []byte) (int, error) {
	rest := p
	f.guard.retry(func() error {
		n, err := f.File.Write(rest)
		rest = rest[n:]
		return err
	})
	return len(p), nil
}

// Preallocate is only a hint.
func (f *guardedFile) Preallocate(offset, length int64) error {
	if f.guard.failure() == nil {
		_ = f.File.Preallocate(offset, length)
	}
	return nil
}

func (f *guardedFile) Sync() error { return f.guard.once(f.File.Sync) }

func (f *guardedFile) SyncData() error { return f.guard.once(f.File.SyncData) }

func (f *guardedFile) SyncTo(length int64) (full bool, err error) {
	err = f.guard.once(func() (err error) { full, err = f.File.SyncTo(length); return err })
	return full, err
}

func (f *guardedFile) Close() error {
	f.guard.check(f.File.Close())
	return nil
}

// manifestFile tells the guard how much of it has been synced.
type manifestFile struct {
	*guardedFile
	written extent
}

func (f *manifestFile) Write(p []byte) (int, error) {
	f.written.Length += len(p)
	return f.guardedFile.Write(p)
}

func (f *manifestFile) Sync() error {
	err := f.guardedFile.Sync()
	f.guard.manifest.Store(new(f.written))
	return err
}
