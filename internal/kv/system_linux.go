package kv

import (
	"io/fs"

	"golang.org/x/sys/unix"
)

// identify returns a file's number and the time of its creation; see origin.
func identify(path string) (number, born uint64, err error) {
	var x unix.Statx_t
	if err := unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_INO|unix.STATX_BTIME, &x); err != nil {
		var s unix.Stat_t // An old kernel, or a sandbox, has no statx.
		if err := unix.Stat(path, &s); err != nil {
			return 0, 0, &fs.PathError{Op: "stat", Path: path, Err: err}
		}
		return s.Ino, 0, nil
	}
	if x.Mask&unix.STATX_BTIME != 0 {
		born = uint64(x.Btime.Sec)*1e9 + uint64(x.Btime.Nsec) //nolint:gosec // only compared
	}
	switch fileSystem(path) {
	case unix.MSDOS_SUPER_MAGIC, unix.EXFAT_SUPER_MAGIC, unix.FUSE_SUPER_MAGIC, unix.OVERLAYFS_SUPER_MAGIC,
		unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.V9FS_MAGIC:
		// These may make up new numbers at each mount. With nothing else to go
		// by, a needless renewal is better than a missed one.
		if born != 0 {
			return 0, born, nil
		}
	}
	return x.Ino, born, nil
}

// fileSystem is the magic number of the file system that holds path, or zero.
func fileSystem(path string) uint32 {
	var s unix.Statfs_t
	if unix.Statfs(path, &s) != nil {
		return 0
	}
	return uint32(s.Type) //nolint:gosec // its type differs between architectures
}

// InMemory reports whether path is on a file system that a reboot empties.
func InMemory(path string) bool {
	kind := fileSystem(path)
	return kind == unix.TMPFS_MAGIC || kind == unix.RAMFS_MAGIC
}
