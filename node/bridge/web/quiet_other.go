//go:build !unix

package web

import (
	"errors"
	"net"
	"os"
	"time"
)

// quiet reports whether nothing has arrived on an idle connection, not even its
// end. With no way to peek, it reads for a moment. A connection that is not quiet
// is closed, so the byte is not missed.
func quiet(c net.Conn) bool {
	if c.SetReadDeadline(time.Now().Add(200*time.Microsecond)) != nil {
		return false
	}
	_, err := c.Read(make([]byte, 1))
	return errors.Is(err, os.ErrDeadlineExceeded) && c.SetReadDeadline(time.Time{}) == nil
}
