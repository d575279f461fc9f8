package kv

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// ErrGone means that a directory is no longer where it was opened. Its open
// files would still take writes, but no later process would find them.
var ErrGone = errors.New("the directory was deleted, moved or replaced while in use; restart the node")

// Anchor notices that a directory has gone, by a file in it that is held open,
// so that no other file can get its number. The zero Anchor notices nothing.
type Anchor struct {
	path string
	info fs.FileInfo
}

// NewAnchor remembers which file is at path.
func NewAnchor(path string) (Anchor, error) {
	info, err := os.Stat(path)
	return Anchor{path, info}, err
}

// Check returns ErrGone if the file is no longer at its path. It costs one stat.
func (a Anchor) Check() error {
	if a.info == nil {
		return nil
	}
	info, err := os.Stat(a.path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || err == nil && !os.SameFile(a.info, info) {
		return ErrGone
	}
	return nil
}
