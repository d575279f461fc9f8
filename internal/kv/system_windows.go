package kv

import (
	"errors"
	"os"

	"golang.org/x/sys/windows"
)

// identify returns a file's index; see origin. NTFS counts in it how often it
// has been used, and a copy may be given its original's time of creation.
func identify(path string) (number, born uint64, err error) {
	f, err := os.Open(path) //nolint:gosec // a file of our own
	if err != nil {
		return 0, 0, err
	}
	var info windows.ByHandleFileInformation
	err = windows.GetFileInformationByHandle(windows.Handle(f.Fd()), &info)
	return uint64(info.FileIndexHigh)<<32 | uint64(info.FileIndexLow), 0, errors.Join(err, f.Close())
}

// InMemory reports whether path is known to be on a file system that a reboot empties.
func InMemory(string) bool { return false }
