// Package errno recognises the errors whose numbers differ on Windows, where
// package syscall's POSIX names are invented values that no call returns.
package errno

import (
	"errors"
	"syscall"
)

// wsaeAddrInUse is WSAEADDRINUSE. No other system has an error of that number.
const wsaeAddrInUse = syscall.Errno(10048)

// AddrInUse reports whether err says that a port is taken.
func AddrInUse(err error) bool {
	return errors.Is(err, syscall.EADDRINUSE) || errors.Is(err, wsaeAddrInUse)
}
