package dedup_test

import (
	"crypto/rand"
	"errors"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/dedup/deduptest"
	"github.com/wilco-p2p/wilco/internal/kv/kvtest"
	"github.com/wilco-p2p/wilco/protocol"
)

const dir = "/home/ledger"

func openOn(t *testing.T, disk vfs.FS) *deduptest.Ledger {
	t.Helper()
	l, err := dedup.Open(dir, dedup.Options{FS: disk})
	deduptest.Check(t, err)
	return deduptest.Wrap(t, l)
}

func afterPowerLoss(t *testing.T, disk *kvtest.Disk) *deduptest.Ledger {
	t.Helper()
	return openOn(t, disk.PowerLoss(vfs.CrashCloneCfg{}))
}

// onDisk runs a test in virtual time, with a new ledger.
func onDisk(t *testing.T, test func(*testing.T, *kvtest.Disk, *deduptest.Ledger)) {
	synctest.Test(t, func(t *testing.T) {
		disk := kvtest.NewDisk()
		test(t, disk, openOn(t, disk))
	})
}

func TestDisk(t *testing.T) {
	deduptest.Run(t, deduptest.Store{Open: func(t *testing.T, o dedup.Options) *dedup.Ledger {
		o.FS = vfs.NewMem()
		l, err := dedup.Open(dir, o)
		deduptest.Check(t, err)
		return l
	}})
}

func TestARealDirectoryKeepsItsIDUntilRenewed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "ledger")
	open := func() *deduptest.Ledger {
		l, err := dedup.Open(path, dedup.Options{})
		deduptest.Check(t, err)
		return deduptest.Wrap(t, l)
	}
	if _, err := dedup.Renew(path, dedup.Options{}); err == nil {
		t.Fatal("renewed a ledger that does not exist")
	}
	first := open()
	req := first.Complete(deduptest.NewRequest(protocol.KindCall), deduptest.Reply("kept"))
	_, err := dedup.Open(path, dedup.Options{})
	deduptest.Fails(t, err, dedup.ErrLocked)
	deduptest.Check(t, first.Close())

	second := open()
	deduptest.Equal(t, second.ID(), first.ID())
	deduptest.Check(t, second.Close())

	id, err := dedup.Renew(path, dedup.Options{})
	deduptest.Check(t, err)
	third := open()
	deduptest.Equal(t, []bool{third.ID() == id, id == first.ID()}, []bool{true, false})
	deduptest.Equal(t, third.Duplicate(req, dedup.Done).Answer(), deduptest.Reply("kept"))
}

func TestWhatR6PromisesSurvivesPowerLoss(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *kvtest.Disk, l *deduptest.Ledger) {
		for kind := range protocol.KindSend + 1 {
			req := deduptest.NewRequest(kind)
			req.Idempotent = kind != protocol.KindCall
			l.Start(req)
			afterPowerLoss(t, disk).Expect(req, dedup.Interrupted)
		}
		key := l.Complete(deduptest.NewRequest(protocol.KindKey), deduptest.Reply("kept"))
		deduptest.Equal(t, afterPowerLoss(t, disk).Duplicate(key, dedup.Done).Answer(), deduptest.Reply("kept"))

		unstarted := &dedup.Outcome{Fault: protocol.Faultf(protocol.Cancelled, protocol.RanNo, "stop")}
		queued := l.Complete(deduptest.NewRequest(protocol.KindCall), unstarted)
		afterPowerLoss(t, disk).Expect(queued, dedup.Done)

		overtaken := deduptest.NewRequest(protocol.KindCall)
		_, err := l.Cancel(t.Context(), overtaken.Key, &protocol.Cancel{Remaining: 1000})
		deduptest.Check(t, err)
		afterPowerLoss(t, disk).Expect(overtaken, dedup.Done)

		call := l.Complete(deduptest.NewRequest(protocol.KindCall), deduptest.Reply("soon"))
		time.Sleep(11 * time.Millisecond)
		after := afterPowerLoss(t, disk)
		after.Expect(call, dedup.Done)
		deduptest.Equal(t, after.Stats(), dedup.Stats{Records: 7, Bytes: l.Stats().Bytes, Interrupted: 3})
	})
}

func TestPowerLossKeepsTheLatestVersionWhereverItWasWritten(t *testing.T) {
	for _, size := range []int{1, 1 << 20} { // noted in the write-ahead log, or stored at once
		for _, pause := range []time.Duration{20, 300, 600} {
			onDisk(t, func(t *testing.T, disk *kvtest.Disk, l *deduptest.Ledger) {
				req := deduptest.NewRequest(protocol.KindCall)
				survives := func(state dedup.State) {
					t.Helper()
					time.Sleep(pause * time.Millisecond)
					first := disk.PowerLoss(vfs.CrashCloneCfg{})
					openOn(t, first).Expect(req, state)
					time.Sleep(time.Second) // for the write-ahead log that it found to be retired
					after := afterPowerLoss(t, first)
					after.Expect(req, state)
					deduptest.Equal(t, after.Stats().Bytes, l.Stats().Bytes)
				}
				deduptest.Check(t, l.Finish(t.Context(), l.Start(req), &dedup.Outcome{Body: make([]byte, size)}))
				survives(dedup.Done)
				l.Forget(req.Caller, &protocol.Forget{Drop: req.ID[:]})
				survives(dedup.Absent)
				l.Start(req)
				survives(dedup.Interrupted)
			})
		}
	}
}

func TestAKeyedResultIsHiddenUntilItIsSynced(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *kvtest.Disk, l *deduptest.Ledger) {
		key, overtaken := deduptest.NewRequest(protocol.KindKey), deduptest.NewRequest(protocol.KindCall)
		claim, release := l.Start(key), disk.HoldSyncs()
		returned := make(chan error, 2)
		go func() { returned <- l.Finish(t.Context(), claim, deduptest.Reply("paid")) }()
		go func() {
			_, err := l.Cancel(t.Context(), overtaken.Key, &protocol.Cancel{Remaining: 1000})
			returned <- err
		}()
		time.Sleep(time.Second)
		deduptest.Equal(t, len(returned), 0)
		l.Duplicate(key, dedup.Running)
		l.Expect(overtaken, dedup.Absent)

		release()
		deduptest.Check(t, errors.Join(<-returned, <-returned))
		l.Expect(key, dedup.Done)
		l.Expect(overtaken, dedup.Done)
	})
}

func TestConcurrentClaimsShareASync(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *kvtest.Disk, l *deduptest.Ledger) {
		release, before := disk.HoldSyncs(), disk.Syncs.Load()
		var wg sync.WaitGroup
		for range 64 {
			wg.Go(func() { l.Start(deduptest.NewRequest(protocol.KindCall)) })
		}
		synctest.Wait()
		release()
		wg.Wait()
		if syncs := disk.Syncs.Load() - before; syncs > 2 {
			t.Errorf("64 claims took %d syncs; want at most 2", syncs)
		}
	})
}

func TestAnIdempotentCallAndAnIdleLedgerWaitForNoSync(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *kvtest.Disk, l *deduptest.Ledger) {
		release, req := disk.HoldSyncs(), deduptest.NewRequest(protocol.KindCall)
		req.Idempotent, req.Remaining = true, 2*time.Hour
		l.Duplicate(l.Complete(req, deduptest.Reply("at once")), dedup.Done)
		release()

		time.Sleep(time.Second)
		before := disk.Syncs.Load()
		time.Sleep(time.Hour)
		deduptest.Equal(t, disk.Syncs.Load(), before)
	})
}

func TestDowntimeDoesNotCountAgainstRetention(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *kvtest.Disk, l *deduptest.Ledger) {
		key := l.Complete(deduptest.NewRequest(protocol.KindKey), deduptest.Reply("paid"))
		time.Sleep(20 * time.Hour)
		deduptest.Check(t, l.Close())
		time.Sleep(1000 * time.Hour)

		l = openOn(t, disk)
		time.Sleep(4*time.Hour - time.Second)
		l.Expect(key, dedup.Done)
		l.Await(key, dedup.Absent)
	})
}

func TestAFullDiskRefusesNewWorkUntilThereIsRoom(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *kvtest.Disk, l *deduptest.Ledger) {
		done, running := l.Complete(deduptest.NewRequest(protocol.KindKey), deduptest.Reply("paid")), deduptest.NewRequest(protocol.KindKey)
		claim := l.Start(running)
		disk.Full.Store(true)
		refused := []*dedup.Request{deduptest.NewRequest(protocol.KindKey), deduptest.NewRequest(protocol.KindCall)}
		for _, req := range refused {
			_, _, err := l.Claim(t.Context(), req)
			deduptest.Fails(t, err, dedup.ErrFull)
			l.Expect(req, dedup.Absent)
		}
		finished := make(chan error, 1)
		go func() { finished <- l.Finish(t.Context(), claim, deduptest.Reply("late")) }()
		time.Sleep(time.Minute)
		l.Duplicate(done, dedup.Done)
		l.Duplicate(running, dedup.Running)

		disk.Full.Store(false)
		deduptest.Check(t, <-finished)
		after := afterPowerLoss(t, disk)
		after.Expect(running, dedup.Done)
		for _, req := range refused {
			after.Expect(req, dedup.Absent)
			l.Start(req)
		}
		l.AwaitStats(4, 0)
	})
}

func TestALedgerThatFilledItsDiskRecoversAsRecordsExpire(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *kvtest.Disk, l *deduptest.Ledger) {
		disk.Capacity.Store(48 << 20)
		reply := &dedup.Outcome{Body: make([]byte, 1<<20)}
		rand.Read(reply.Body)
		accepts := func() bool {
			time.Sleep(time.Second)
			claim, _, err := l.Claim(t.Context(), deduptest.NewRequest(protocol.KindKey))
			if errors.Is(err, dedup.ErrFull) {
				return false
			}
			deduptest.Check(t, errors.Join(err, l.Finish(t.Context(), claim, reply)))
			return true
		}
		for n := 0; accepts(); n++ {
			if n == 48 {
				t.Fatal("the ledger left no headroom")
			}
		}
		time.Sleep(25 * time.Hour)
		deduptest.Equal(t, l.Stats(), dedup.Stats{})
		if used := disk.Used(dir); !accepts() {
			t.Fatalf("an empty ledger still takes up %d bytes", used)
		}
	})
}

func TestAFailedSyncFailsTheClaimAndNotTheProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := kvtest.NewDisk()
		opened, err := dedup.Open(dir, dedup.Options{FS: disk})
		deduptest.Check(t, err)
		key := deduptest.NewRequest(protocol.KindKey)
		claim, _, err := opened.Claim(t.Context(), key)
		deduptest.Check(t, err)

		disk.Broken.Store(true)
		_, _, claimErr := opened.Claim(t.Context(), deduptest.NewRequest(protocol.KindKey))
		for _, err := range []error{claimErr, opened.Finish(t.Context(), claim, deduptest.Reply("lost")), opened.Close()} {
			if err == nil || errors.Is(err, dedup.ErrFull) {
				t.Errorf("got %v from a broken disk", err)
			}
		}
		disk.Broken.Store(false)
		openOn(t, disk).Expect(key, dedup.Interrupted)
	})
}

func TestCloseDoesNotWaitForAFullDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := kvtest.NewDisk()
		disk.Capacity.Store(1 << 30)
		l, err := dedup.Open(dir, dedup.Options{FS: disk})
		deduptest.Check(t, err)
		disk.Full.Store(true)
		_, _, err = l.Claim(t.Context(), deduptest.NewRequest(protocol.KindKey))
		deduptest.Fails(t, err, dedup.ErrFull)
		time.Sleep(time.Minute)
		if err := l.Close(); err == nil {
			t.Error("Close reported no failure")
		}
		disk.Full.Store(false)
		deduptest.Equal(t, openOn(t, disk).ID(), l.ID())
	})
}
