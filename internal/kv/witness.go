package kv

import (
	"fmt"
	"slices"
	"strings"
)

// witnessPrefix begins the name of the file by which a copy is recognised.
const witnessPrefix = "WILCO.witness."

// witness is an empty marker file by which a copied directory is recognised. Its name
// holds its own inode number and creation time, which no program can copy, and a
// count that rises as the database changes.
//
// In a copy, or in a directory that was deleted and restored, the file no longer
// matches its name. If a backup was written over the files in place, its witness
// has an older count in its name, so the directory has two.
//
// A restart, a crash, mv, chown and a new mount change none of this. That is why
// neither the device number nor ctime is used. A snapshot of the whole file
// system changes none of it either, and cannot be noticed.
type witness struct {
	origin
	// count is zero until the label says that there is a witness.
	count uint64
}

// origin tells a file from its copies. A field is zero if the file system does
// not keep it from one mount to the next.
type origin struct {
	// The directory's number gives away a copy made of hard links.
	dir, file uint64
	// born gives away a new file that got the number of a deleted one.
	born uint64
}

const witnessFormat = witnessPrefix + "%x-%x-%x.%d"

func (w witness) name() string { return fmt.Sprintf(witnessFormat, w.dir, w.file, w.born, w.count) }

func parseWitness(name string) (w witness, ok bool) {
	_, err := fmt.Sscanf(name, witnessFormat, &w.dir, &w.file, &w.born, &w.count)
	return w, err == nil && w.name() == name
}

// matches compares what both know, since a new kernel may report more than the last.
func (o origin) matches(other origin) bool {
	same := func(a, b uint64) bool { return a == b || a == 0 || b == 0 }
	return same(o.dir, other.dir) && same(o.file, other.file) && same(o.born, other.born)
}

func (d *directory) originOf(name string) (origin, error) {
	dir, _, err := identify(d.path)
	if err != nil {
		return origin{}, err
	}
	file, born, err := identify(d.file(name))
	return origin{dir, file, born}, err
}

func witnesses(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.HasPrefix(name, witnessPrefix) })
}

// checkWitness finds out whether the directory is a copy. One that is from
// before there were witnesses is taken for the original.
func (d *directory) checkWitness(names []string) error {
	found := witnesses(names)
	if !d.real || len(found) == 0 && !d.label.Witness {
		return nil
	}
	d.copied = true
	if len(found) != 1 {
		return nil
	}
	w, ok := parseWitness(found[0])
	actual, err := d.originOf(found[0])
	if err != nil {
		return d.cannotOpen(err)
	}
	if ok && w.matches(actual) && (d.label.Witness || w.count == 0) {
		d.copied, d.witness = false, &w
	}
	return nil
}

// claim makes the directory the original. A crash at any step leaves an
// original one, or a copy that is noticed once more.
func (d *directory) claim(fsys *failsafeFS) error {
	if !d.real {
		return nil
	}
	if d.witness == nil {
		if err := d.replaceWitness(fsys); err != nil {
			return err
		}
	}
	if !d.label.Witness {
		d.writeLabel(fsys, func(l *label) { l.Witness = true })
	}
	d.advanceWitness(fsys)
	return syncDir(fsys, d.path)
}

func (d *directory) replaceWitness(fsys *failsafeFS) error {
	names, err := d.FS.List(d.path)
	if err != nil {
		return err
	}
	for _, name := range witnesses(names) {
		if err := fsys.Remove(d.file(name)); err != nil {
			return err
		}
	}
	if err := writeFile(fsys, d.file(newWitnessFile), nil); err != nil {
		return err
	}
	origin, err := d.originOf(newWitnessFile)
	if err != nil {
		return err
	}
	d.witness = &witness{origin: origin}
	if err := fsys.Rename(d.file(newWitnessFile), d.file(d.witness.name())); err != nil {
		return err
	}
	return syncDir(fsys, d.path)
}

// advanceWitness sets the directory apart from every backup made so far. It
// needs no sync: if the power fails, the old name is as valid as the new.
func (d *directory) advanceWitness(fsys *failsafeFS) {
	if d.witness == nil || !fsys.inPlace() {
		return
	}
	next := *d.witness
	next.count++
	// A failure is not retried: the file may be gone, and the next start will see that.
	if err := d.FS.Rename(d.file(d.witness.name()), d.file(next.name())); err != nil {
		d.Logger.Debug("cannot rename the witness", "error", err)
		return
	}
	*d.witness = next
}
