//go:build !linux

package transport

import "net"

func withGRO(c *net.UDPConn) net.PacketConn { return c }
