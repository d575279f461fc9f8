// Package errno recognises the errors whose numbers differ on Windows, where
// package syscall's POSIX names are invented values that no call returns.
package errno

import (
	"errors"
	"runtime"
	"slices"
	"syscall"
)

// Windows's own numbers. Some of them mean other things on other systems.
const (
	errorHandleDiskFull    = syscall.Errno(39)
	errorDiskFull          = syscall.Errno(112)
	errorDiskQuotaExceeded = syscall.Errno(1295)
	wsaeAddrInUse          = syscall.Errno(10048)
	wsaeConnRefused        = syscall.Errno(10061)
)

// AddrInUse reports whether err says that a port is taken.
func AddrInUse(err error) bool { return isAny(err, syscall.EADDRINUSE, wsaeAddrInUse) }

// ConnRefused reports whether err says that nothing listens on a port.
func ConnRefused(err error) bool { return isAny(err, syscall.ECONNREFUSED, wsaeConnRefused) }

// NoSpace reports whether err says that a disk, or the user's quota on it, is full.
func NoSpace(err error) bool { return noSpaceOn(runtime.GOOS, err) }

func noSpaceOn(goos string, err error) bool {
	return isAny(err, syscall.ENOSPC, syscall.EDQUOT) ||
		goos == "windows" && isAny(err, errorDiskFull, errorHandleDiskFull, errorDiskQuotaExceeded)
}

func isAny(err error, numbers ...syscall.Errno) bool {
	return slices.ContainsFunc(numbers, func(n syscall.Errno) bool { return errors.Is(err, n) })
}
