// Package protocol is Wilco's wire format: frames, request IDs, error codes and
// limits. It does no I/O, starts no goroutine and reads no clock. The text in
// spec/ is the authority; this package is its Go rendering.
package protocol

// Name is the libp2p protocol ID of every Wilco stream.
const Name = "/wilco/1"

// Version is the protocol version that HELLO carries.
const Version = 1
