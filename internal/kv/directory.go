package kv

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// The files that sit beside Pebble's own.
const (
	labelFile    = "WILCO"
	creatingFile = "WILCO.creating" // present until a new database is whole
	scratchFile  = "WILCO.tmp"
)

// label says what a directory holds. It is read before Pebble touches anything.
type label struct {
	Name   string `json:"name"`
	Format int    `json:"format"`
	// Log numbers the newest write-ahead log. Pebble would not miss it, and
	// would open without the newest writes.
	Log uint64 `json:"log"`
}

type directory struct {
	Options
	path string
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
	if _, ofFile := errors.AsType[*fs.PathError](err); err != nil && !ofFile && !noSpace(err) {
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
	names = slices.DeleteFunc(names, func(name string) bool { return name == "LOCK" || name == "lost+found" })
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
	case l.Format != d.Format:
		return d.cannotOpen(fmt.Errorf("it has format %d, and this version of Wilco reads format %d; use the newer Wilco that wrote it",
			l.Format, d.Format))
	case !slices.ContainsFunc(names, func(name string) bool { return isLogSince(name, l.Log) }):
		return d.damaged(fmt.Errorf("its file %06d.log is missing", l.Log))
	}
	return nil
}

func isLogSince(name string, oldest uint64) bool {
	digits, isLog := strings.CutSuffix(name, ".log")
	n, err := strconv.ParseUint(digits, 10, 64)
	return isLog && err == nil && n >= oldest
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

// noteLog replaces the label, atomically. It writes through the guard, which
// deals with any error.
func (d *directory) noteLog(g *guard, log uint64) {
	data, err := json.Marshal(label{d.Name, d.Format, log})
	g.check(errors.Join(err,
		writeFile(g, d.file(scratchFile), append(data, '\n')),
		g.Rename(d.file(scratchFile), d.file(labelFile)),
		syncDir(g, d.path)))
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
