//go:build !linux

package command

import "os"

// hasFilter cannot see what other processes read, except on Linux.
func (*group) hasFilter(os.FileInfo) bool { return false }
