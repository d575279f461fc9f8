//go:build !unix

package web

import "net"

// quiet leaves it to the connection's reader to notice its end.
func quiet(net.Conn) bool { return true }
