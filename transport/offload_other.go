//go:build !linux

package transport

import "net"

func offload(c *net.UDPConn) net.PacketConn { return c }
