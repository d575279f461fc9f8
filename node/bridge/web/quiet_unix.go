//go:build unix

package web

import (
	"errors"
	"net"
	"syscall"
)

// quiet reports whether nothing has arrived on an idle connection, not even its
// end.
func quiet(c net.Conn) (quiet bool) {
	raw, err := c.(syscall.Conn).SyscallConn()
	return err == nil && raw.Control(func(fd uintptr) {
		_, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK) // Go's sockets never block
		quiet = errors.Is(err, syscall.EAGAIN)
	}) == nil && quiet
}
