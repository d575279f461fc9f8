package kv

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/wilco-p2p/wilco/internal/errno"
)

// The files that sit beside Pebble's own.
const (
	labelFile    = "WILCO"
	creatingFile = "WILCO.creating" // present until a new database is whole
	scratchFile  = "WILCO.tmp"
	// newWitnessFile is a witness that does not have its name yet.
	newWitnessFile = "WILCO.new"
)

// Pebble's own files.
const (
	lockFile       = "LOCK"
	logSuffix      = ".log"
	manifestPrefix = "MANIFEST-"
)

// label says what a directory holds. It is read before Pebble touches anything.
type label struct {
	Name   string `json:"name"`
	Format int    `json:"format"`
	// Log numbers the newest write-ahead log. Pebble would not miss it, and
	// would open without the newest writes.
	Log uint64 `json:"log"`
	// Salt begins each record of that log; see logFile.
	Salt []byte `json:"salt,omitempty"`
	// Manifest is as far as Pebble's manifest had been synced.
	Manifest extent `json:"manifest,omitzero"`
	// Witness says that the directory has one, so that a copy without is noticed.
	Witness bool `json:"witness,omitempty"`
}

// extent is the first bytes of a file.
type extent struct {
	Name   string `json:"name"`
	Length int    `json:"length"`
}

type directory struct {
	Options
	path string
	// real means that FS is the operating system's, whose files can be told from their copies.
	real bool

	copied  bool
	witness *witness // nil if there is no valid one; the sealer's, while that runs

	mu    sync.Mutex
	label label
}

func (d *directory) file(name string) string { return d.FS.PathJoin(d.path, name) }

func (d *directory) cannotOpen(cause error) error {
	return fmt.Errorf("cannot open the %s in %s: %w", d.Name, d.path, cause)
}

func (d *directory) damaged(cause error) error {
	return fmt.Errorf("the %s in %s is damaged: %w; restore it from a backup, or move it away to start an empty one",
		d.Name, d.path, cause)
}

func (d *directory) lock() (*pebble.Lock, error) {
	if !d.MustExist {
		if err := d.FS.MkdirAll(d.path, 0o700); err != nil {
			return nil, err
		}
	}
	lock, err := pebble.LockDirectory(d.path, d.FS)
	// Making the lock's file fails with a path, and taking the lock without one.
	if _, ofFile := errors.AsType[*fs.PathError](err); err != nil && !ofFile && !errno.NoSpace(err) {
		return nil, fmt.Errorf("%w (%w)", ErrLocked, err)
	}
	return lock, err
}

// prepare checks an existing database, or clears the way for a fresh one.
func (d *directory) prepare() (fresh bool, err error) {
	names, err := d.FS.List(d.path)
	if err != nil {
		return false, d.cannotOpen(err)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == lockFile || name == "lost+found" })
	if len(names) > 0 && !slices.Contains(names, creatingFile) {
		return false, d.check(names)
	}
	if d.MustExist {
		return false, d.cannotOpen(fs.ErrNotExist)
	}
	if err := d.startCreating(names); err != nil {
		return false, d.cannotOpen(err)
	}
	return true, nil
}

func (d *directory) check(names []string) error {
	l, err := d.readLabel()
	switch {
	case errors.Is(err, fs.ErrPermission):
		return d.cannotOpen(err)
	case err != nil:
		return d.damaged(fmt.Errorf("cannot read its file %s: %w", labelFile, err))
	case l.Name != d.Name:
		return d.cannotOpen(fmt.Errorf("its file %s says that it holds %q", labelFile, l.Name))
	case l.Format < 1 || l.Format > d.Format:
		return d.cannotOpen(fmt.Errorf("it has format %d, and this version of Wilco reads up to format %d; use the newer Wilco that wrote it",
			l.Format, d.Format))
	}
	d.label = l
	if err := d.checkLogs(names, &l); err != nil {
		return err
	}
	if err := d.checkManifest(names, &l); err != nil {
		return err
	}
	return d.checkWitness(names)
}

// startCreating marks the directory as holding nothing of value, and clears out
// what an earlier attempt left.
func (d *directory) startCreating(leftovers []string) error {
	if len(leftovers) == 0 {
		if err := writeFile(d.FS, d.file(creatingFile), nil); err != nil {
			return err
		}
	}
	for _, name := range leftovers {
		if name == creatingFile {
			continue
		}
		if err := d.FS.Remove(d.file(name)); err != nil {
			return err
		}
	}
	// Any of the parents may be new. Those that are not may be closed to us.
	for p := d.path; d.FS.PathDir(p) != p; p = d.FS.PathDir(p) {
		_ = syncDir(d.FS, d.FS.PathDir(p))
	}
	return syncDir(d.FS, d.path)
}

func (d *directory) finishCreating() error {
	if err := d.FS.Remove(d.file(creatingFile)); err != nil {
		return err
	}
	return syncDir(d.FS, d.path)
}

func (d *directory) readLabel() (l label, err error) {
	f, err := d.FS.Open(d.file(labelFile))
	if err != nil {
		return l, err
	}
	err = json.NewDecoder(io.LimitReader(f, 4096)).Decode(&l)
	return l, errors.Join(err, f.Close())
}

// writeLabel changes the label, atomically. It writes through failsafeFS, which
// deals with any error.
func (d *directory) writeLabel(fsys *failsafeFS, change func(*label)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change(&d.label)
	d.label.Name, d.label.Format = d.Name, d.Format
	if synced := fsys.manifest.Load(); synced != nil {
		d.label.Manifest = *synced
	}
	data, err := json.Marshal(d.label)
	fsys.check(errors.Join(err,
		writeFile(fsys, d.file(scratchFile), append(data, '\n')),
		fsys.Rename(d.file(scratchFile), d.file(labelFile)),
		syncDir(fsys, d.path)))
}

func writeFile(fsys vfs.FS, path string, data []byte) error {
	f, err := fsys.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Sync(), f.Close())
}

func syncDir(fsys vfs.FS, path string) error {
	f, err := fsys.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
