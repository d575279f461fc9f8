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

// failsafeFS is a file system on which no write fails, because Pebble answers a
// failed write by killing the process.
//
// A write that the disk refuses is retried until the disk takes it. That is of no
// use while the database opens or closes, and is not safe after a failed sync, which
// may have dropped its pages. In those cases the file system fails for good: it leaves
// the disk as a crash would have, and only pretends to write from then on. Every
// later call of the DB returns that failure.
type failsafeFS struct {
	vfs.FS
	log           *slog.Logger
	waitsForSpace atomic.Bool
	state         atomic.Pointer[health]
	anchor        Anchor
	// manifest is as far as Pebble's newest manifest has been synced.
	manifest atomic.Pointer[extent]

	mu      sync.Mutex // for changes of state
	waiters int
}

// health says whether the disk takes writes. A value of it never changes.
type health struct {
	err     error
	failed  bool
	stalled chan struct{} // closed once err is set
}

func newFailsafeFS(fsys vfs.FS, log *slog.Logger) *failsafeFS {
	s := &failsafeFS{FS: fsys, log: log}
	s.state.Store(&health{stalled: make(chan struct{})})
	return s
}

func (s *failsafeFS) err() error { return s.state.Load().err }

func (s *failsafeFS) failure() error {
	if h := s.state.Load(); h.failed {
		return h.err
	}
	return nil
}

// retry runs op until it succeeds or the file system has failed. It reports whether op succeeded.
func (s *failsafeFS) retry(op func() error) bool {
	for stalled := false; s.failure() == nil; time.Sleep(retryInterval) {
		err := op()
		if err == nil {
			return true
		}
		if !s.waitsForSpace.Load() {
			s.check(err)
			break
		}
		if !stalled {
			stalled = true
			s.stall(err)
			defer s.resume()
		}
	}
	return false
}

// once runs an op that must not be tried twice.
func (s *failsafeFS) once(op func() error) error {
	if s.failure() == nil {
		s.check(op())
	}
	return nil
}

// check makes the file system fail for good if err is not nil.
func (s *failsafeFS) check(err error) {
	if err == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure() == nil {
		s.log.Error("the disk failed a write; nothing more is written until a restart", "error", err)
		s.setError(err, true)
	}
}

func (s *failsafeFS) stall(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiters++
	if s.err() == nil {
		s.log.Warn("the disk refuses writes; refusing new work until it takes them", "error", err)
		s.setError(err, false)
	}
}

func (s *failsafeFS) resume() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiters--
	if s.waiters == 0 && s.failure() == nil {
		s.log.Info("the disk takes writes again")
		s.state.Store(&health{stalled: make(chan struct{})})
	}
}

func (s *failsafeFS) setError(err error, failed bool) {
	if errno.NoSpace(err) {
		err = fmt.Errorf("%w: %w", ErrNoSpace, err)
	}
	old := s.state.Load()
	s.state.Store(&health{err: err, failed: failed, stalled: old.stalled})
	if old.err == nil {
		close(old.stalled)
	}
}

// inPlace reports whether the file system still writes. It makes it fail if the
// directory is gone, because whatever is now at that path belongs to someone else.
func (s *failsafeFS) inPlace() bool {
	s.check(s.anchor.Check())
	return s.failure() == nil
}

// file opens a file for writing, or a stand-in if the file system has failed.
func (s *failsafeFS) file(open func() (vfs.File, error)) *failsafeFile {
	var f vfs.File
	if !s.inPlace() || !s.retry(func() (err error) { f, err = open(); return err }) {
		f = vfs.NewMemFile(nil)
	}
	return &failsafeFile{File: f, fsys: s}
}

func (s *failsafeFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	// Pebble syncs the directory once for a manifest and the marker that names it,
	// so a power cut could keep the marker alone.
	if strings.HasPrefix(s.PathBase(name), "marker.") {
		if err := syncDir(s, s.PathDir(name)); err != nil {
			return nil, err
		}
	}
	f := s.file(func() (vfs.File, error) { return s.FS.Create(name, category) })
	if base := s.PathBase(name); strings.HasPrefix(base, manifestPrefix) {
		return &manifestFile{failsafeFile: f, written: extent{Name: base}}, nil
	}
	return f, nil
}

func (s *failsafeFS) OpenDir(name string) (vfs.File, error) {
	return s.file(func() (vfs.File, error) { return s.FS.OpenDir(name) }), nil
}

func (s *failsafeFS) ReuseForWrite(oldName, newName string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return s.file(func() (vfs.File, error) {
		if info, err := s.Stat(oldName); err == nil && info.Size() > maxRecycledLog {
			if err := s.FS.Remove(oldName); err != nil {
				return nil, err
			}
		} else if f, err := s.FS.ReuseForWrite(oldName, newName, category); err == nil {
			return f, nil
		}
		return s.FS.Create(newName, category) // the old name may be gone by now
	}), nil
}

func (s *failsafeFS) Rename(oldName, newName string) error {
	if s.inPlace() {
		s.retry(func() error { return s.FS.Rename(oldName, newName) })
	}
	return nil
}

func (s *failsafeFS) Remove(name string) error {
	if s.inPlace() {
		return s.FS.Remove(name)
	}
	return nil
}

func (s *failsafeFS) Unwrap() vfs.FS { return s.FS }

type failsafeFile struct {
	vfs.File
	fsys *failsafeFS
}

func (f *failsafeFile) Write(p []byte) (int, error) {
	rest := p
	f.fsys.retry(func() error {
		n, err := f.File.Write(rest)
		rest = rest[n:]
		return err
	})
	return len(p), nil
}

// Preallocate is only a hint.
func (f *failsafeFile) Preallocate(offset, length int64) error {
	if f.fsys.failure() == nil {
		_ = f.File.Preallocate(offset, length)
	}
	return nil
}

func (f *failsafeFile) Sync() error { return f.fsys.once(f.File.Sync) }

func (f *failsafeFile) SyncData() error { return f.fsys.once(f.File.SyncData) }

func (f *failsafeFile) SyncTo(length int64) (full bool, err error) {
	err = f.fsys.once(func() (err error) { full, err = f.File.SyncTo(length); return err })
	return full, err
}

func (f *failsafeFile) Close() error {
	f.fsys.check(f.File.Close())
	return nil
}

// manifestFile tells failsafeFS how much of it has been synced.
type manifestFile struct {
	*failsafeFile
	written extent
}

func (f *manifestFile) Write(p []byte) (int, error) {
	f.written.Length += len(p)
	return f.failsafeFile.Write(p)
}

func (f *manifestFile) Sync() error {
	err := f.failsafeFile.Sync()
	f.fsys.manifest.Store(new(f.written))
	return err
}
