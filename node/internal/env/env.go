// Package env is the world outside a node, which nodetest replaces.
package env

import (
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/wilco-p2p/wilco/transport"
)

// Env is a node's network, disk and wall clock. The zero Env is the real world.
type Env struct {
	Network transport.Network
	// FS holds the ledger and the outbox.
	FS vfs.FS
	// Skew is how far the wall clock is from the truth.
	Skew func() time.Duration
	// Started is given the node's host, whose links a test may cut.
	Started func(*transport.Host)
}

// Wall is the wall clock's reading of now. It may jump, but unlike the monotonic
// clock it counts the time for which the process was stopped or the machine slept.
func (e Env) Wall(now time.Time) time.Time {
	now = now.Round(0)
	if e.Skew != nil {
		now = now.Add(e.Skew())
	}
	return now
}
