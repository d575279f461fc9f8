//go:build unix && !linux

package kv

import (
	"io/fs"

	"golang.org/x/sys/unix"
)

// identify returns a file's number; see origin. A copy may be given the time of
// creation of its original here, and APFS and ZFS seldom use a number twice.
func identify(path string) (number, born uint64, err error) {
	var s unix.Stat_t
	if err := unix.Stat(path, &s); err != nil {
		return 0, 0, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	return s.Ino, 0, nil
}

// InMemory reports whether path is known to be on a file system that a reboot empties.
func InMemory(string) bool { return false }
