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

func TestDiskUseFallsOnceRepliesAreForgotten(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *kvtest.Disk, l *deduptest.Ledger) {
		reply := &dedup.Outcome{Body: make([]byte, 15<<20)}
		rand.Read(reply.Body)
		var caller string
		var forget protocol.Forget
		for range 8 {
			req := l.Complete(deduptest.NewRequest(protocol.KindCall), reply)
			caller, forget.Drop = req.Caller, forget.Drop.Append(req.ID)
		}
		time.Sleep(10 * time.Second)
		held := disk.Used(dir)
		l.Forget(caller, &forget)
		time.Sleep(5 * time.Second)
		if left := disk.Used(dir); held < 120<<20 || left > 32<<20 {
			t.Errorf("the replies took %d bytes, and %d are left for %d records", held, left, l.Stats().Records)
		}
	})
}
