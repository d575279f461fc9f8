//go:build all && !race

package dedup_test

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/dedup/deduptest"
	"github.com/wilco-p2p/wilco/internal/kv/kvtest"
	"github.com/wilco-p2p/wilco/protocol"
)

// The race detector would make this thirty times slower.
func TestDiskUseLevelsOff(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *kvtest.Disk, l *deduptest.Ledger) {
		const replySize, perRound, rounds = 256 << 10, 32, 40 // 320 MiB in all
		reply := &dedup.Outcome{Body: make([]byte, replySize)}
		rand.Read(reply.Body)
		for range rounds {
			for range perRound {
				l.Complete(deduptest.NewRequest(protocol.KindCall), reply)
			}
			time.Sleep(3 * time.Minute)
			if used := disk.Used(dir); used > 128<<20 {
				t.Fatalf("%d bytes on disk for %d records", used, l.Stats().Records)
			}
		}
	})
}
