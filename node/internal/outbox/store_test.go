package outbox_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/wilco-p2p/wilco/internal/kv"
	"github.com/wilco-p2p/wilco/internal/kv/kvtest"
	"github.com/wilco-p2p/wilco/node/internal/outbox"
	"github.com/wilco-p2p/wilco/protocol"
)

var lane = outbox.Lane{Peer: "peer", Op: "op"}

// rig is a store on a disk and a wall clock that a test controls.
type rig struct {
	*outbox.Store
	t    *testing.T
	disk *kvtest.Disk

	mu   sync.Mutex
	skew time.Duration
}

func withStore(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, disk: kvtest.NewDisk()}
		r.open()
		defer func() { _ = r.Close() }() // its disk may have been broken
		test(t, r)
	})
}

func (r *rig) options() outbox.Options {
	return outbox.Options{MaxSends: 10_000, MaxBytes: 1 << 20, FS: r.disk, Wall: func(now time.Time) time.Time {
		r.mu.Lock()
		defer r.mu.Unlock()
		return now.Round(0).Add(r.skew)
	}}
}

func (r *rig) open() {
	var err error
	r.Store, err = outbox.Open("outbox", r.options())
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) jump(by time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.skew += by
}

func (r *rig) losePower(down func()) {
	left := r.disk.PowerLoss(vfs.CrashCloneCfg{})
	_ = r.Close() // the old disk is of no interest
	r.disk = left
	down()
	r.open()
}

func (r *rig) tryAdd(ctx context.Context, in outbox.Lane, body string) (outbox.Entry, error) {
	return r.Update(ctx, protocol.NewID(), func(e *outbox.Entry, now time.Time) error {
		e.Lane, e.Body, e.Size, e.Ran = in, []byte(body), len(body), protocol.RanNo
		e.Created, e.Deadline = now, now.Add(time.Hour)
		e.Queue()
		return nil
	})
}

func (r *rig) add(in outbox.Lane, body string) outbox.Entry {
	e, err := r.tryAdd(r.t.Context(), in, body)
	if err != nil {
		r.t.Error(err)
	}
	return e
}

func (r *rig) change(id protocol.ID, change func(*outbox.Entry, time.Time)) outbox.Entry {
	e, err := r.Update(r.t.Context(), id, func(e *outbox.Entry, now time.Time) error { change(e, now); return nil })
	if err != nil {
		r.t.Error(err)
	}
	return e
}

func (r *rig) get(id protocol.ID) *outbox.Entry {
	return new(r.change(id, func(*outbox.Entry, time.Time) {}))
}

func TestLanesKeepTheirOrderThroughALossOfPower(t *testing.T) {
	withStore(t, func(t *testing.T, r *rig) {
		longer := outbox.Lane{Peer: lane.Peer, Op: lane.Op + "x"}
		first, _, third := r.add(lane, "1"), r.add(longer, "22"), r.add(lane, "333")
		r.losePower(func() {})
		lanes, last, err := r.Lanes()
		if err != nil || len(lanes) != 2 || lanes[0] != lane || lanes[1] != longer {
			t.Fatalf("Lanes = %v, %v", lanes, err)
		}
		places, err := r.Queue(lane, 1, last, 10)
		if err != nil || len(places) != 2 || places[0].ID != first.ID || places[1] != (outbox.Place{ID: third.ID, Seq: 3, Size: 3}) {
			t.Errorf("Queue = %v, %v", places, err)
		}
		if body, err := r.Payload(r.get(third.ID)); string(body) != "333" {
			t.Errorf("the body is %q, %v", body, err)
		}
	})
}

func TestWritersShareASyncAndReadersWaitForIt(t *testing.T) {
	withStore(t, func(t *testing.T, r *rig) {
		e := r.add(lane, "")
		release, before := r.disk.HoldSyncs(), r.disk.Syncs.Load()
		var all sync.WaitGroup
		all.Go(func() { r.change(e.ID, func(e *outbox.Entry, now time.Time) { e.Succeed(now, nil, nil) }) })
		synctest.Wait()
		read := make(chan bool, 1)
		all.Go(func() { read <- r.get(e.ID).Succeeded() })
		for range 1000 {
			all.Go(func() { r.add(lane, "") })
		}
		if synctest.Wait(); len(read) > 0 {
			t.Error("a result was read before it was synced")
		}
		release()
		all.Wait()
		if syncs := r.disk.Syncs.Load() - before; syncs > 20 || !<-read { // a new log file takes a few
			t.Errorf("1,001 writes took %d syncs, or the result was not read", syncs)
		}
	})
}

func TestRepliesMakeRoomInTimeAndFailuresStay(t *testing.T) {
	withStore(t, func(t *testing.T, r *rig) {
		large := strings.Repeat("x", 600<<10)
		done, late := r.add(lane, ""), r.add(lane, "kept")
		r.change(done.ID, func(e *outbox.Entry, now time.Time) { e.Succeed(now, []byte(large), nil) })
		r.losePower(func() { time.Sleep(outbox.Retention - time.Minute) })
		if _, err := r.tryAdd(t.Context(), lane, large); !errors.Is(err, outbox.ErrFull) {
			t.Errorf("over the limit: %v", err)
		}
		time.Sleep(2 * time.Minute)
		r.add(lane, large)
		left, err := r.unfinished(10)
		if err != nil || len(left) != 2 || left[0].ID != late.ID || left[0].Fault.Code != protocol.Deadline || left[0].Fault.Ran != protocol.RanNo {
			t.Errorf("Unfinished = %+v, %v", left, err)
		}
	})
}

func TestTheClockCountsSleepAndDowntimeButNoJump(t *testing.T) {
	withStore(t, func(t *testing.T, r *rig) {
		for _, c := range []struct {
			name  string
			event func()
			want  time.Duration
		}{
			{"a jump forward", func() { r.jump(time.Hour) }, 0},
			{"a jump back", func() { r.jump(-time.Hour) }, 0},
			{"a night's sleep", func() { r.jump(8 * time.Hour) }, 8 * time.Hour},
			{"downtime", func() { r.losePower(func() { time.Sleep(time.Minute) }) }, time.Minute},
			{"a jump back while down", func() { r.losePower(func() { r.jump(-time.Hour) }) }, 0},
		} {
			before := r.add(lane, "").Created
			c.event()
			if got := r.Now().Sub(before); got != c.want {
				t.Errorf("%s moved the clock by %v, want %v", c.name, got, c.want)
			}
		}
	})
}

func TestAFailingDiskAcknowledgesNothing(t *testing.T) {
	withStore(t, func(t *testing.T, r *rig) {
		r.disk.Full.Store(true)
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		if _, err := r.tryAdd(ctx, lane, "x"); !errors.Is(err, outbox.ErrUnsure) || !errors.Is(r.Room(), outbox.ErrFull) {
			t.Errorf("on a full disk: %v, and then %v", err, r.Room())
		}
		r.disk.Full.Store(false)
		r.add(lane, "y")
		r.disk.Broken.Store(true)
		if _, err := r.tryAdd(t.Context(), lane, "z"); !errors.Is(err, outbox.ErrUnsure) || r.Room() == nil {
			t.Errorf("on a broken disk: %v, and then %v", err, r.Room())
		}
	})
}

func TestANewerFormatIsRefusedByName(t *testing.T) {
	withStore(t, func(t *testing.T, r *rig) {
		db, err := kv.Open("newer", kv.Options{Name: "outbox", Format: 2, FS: r.disk})
		if err != nil || db.Close() != nil {
			t.Fatal(err)
		}
		if _, err := outbox.Open("newer", r.options()); err == nil || !strings.Contains(err.Error(), "the outbox in newer: it has format 2") {
			t.Errorf("Open: %v", err)
		}
	})
}
