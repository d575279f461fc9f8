package kv_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/wilco-p2p/wilco/internal/kv"
	"github.com/wilco-p2p/wilco/internal/kv/kvtest"
)

const dir = "/home/box"

func options(fsys vfs.FS) kv.Options {
	return kv.Options{Name: "box", Format: 1, FS: fsys, Init: set("first", []byte("yes"))}
}

func set(key string, value []byte) func(*pebble.Batch) error {
	return func(b *pebble.Batch) error { return b.Set([]byte(key), value, nil) }
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, fsys vfs.FS) *kv.DB {
	t.Helper()
	db, err := kv.Open(dir, options(fsys))
	check(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func keys(db *kv.DB) (all []string, err error) {
	err = db.Scan(nil, nil, func(key, _ []byte) (bool, error) {
		all = append(all, string(key))
		return true, nil
	})
	return all, err
}

func holds(t *testing.T, db *kv.DB, want ...string) {
	t.Helper()
	if got, err := keys(db); err != nil || !slices.Equal(got, want) {
		t.Fatalf("the keys are %q, %v; want %q", got, err, want)
	}
}

func TestGetSeesEachCommitAsSoonAsItReturns(t *testing.T) {
	db := open(t, vfs.NewMem())
	var writers sync.WaitGroup
	for _, key := range []string{"a", "b", "c", "d"} {
		writers.Go(func() {
			for want := range byte(100) {
				var got []byte
				committed := db.Commit(set(key, []byte{want}))
				_, err := db.Get([]byte(key), func(value []byte) error { got = slices.Clone(value); return nil })
				if committed != nil || err != nil || !slices.Equal(got, []byte{want}) {
					t.Errorf("%s is %v, not %d (%v, %v)", key, got, want, committed, err)
				}
			}
		})
	}
	writers.Wait()
}

func TestALookUpDoesNotKeepSpaceFromBeingReclaimed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, value := kvtest.NewDisk(), make([]byte, 1<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(value)
		db := open(t, disk)
		check(t, db.Commit(set("large", value)))
		db.Reclaim([]byte("a"), []byte("z"))
		check(t, db.Commit(set("large", nil)))
		_, err := db.Get([]byte("large"), func([]byte) error { return nil })
		check(t, err)
		before := disk.Used(dir)
		db.Reclaim([]byte("a"), []byte("z"))
		time.Sleep(time.Minute)
		if after := disk.Used(dir); after > before-1<<19 {
			t.Errorf("%d bytes are in use, and before there were %d", after, before)
		}
	})
}

func TestPowerLossAtAnyWriteLeavesADirectoryThatOpens(t *testing.T) {
	disk, rng := kvtest.NewDisk(), rand.New(rand.NewPCG(1, 2))
	var mu sync.Mutex
	var remains []*kvtest.Disk
	disk.OnWrite = func() {
		mu.Lock()
		defer mu.Unlock()
		remains = append(remains, disk.PowerLoss(vfs.CrashCloneCfg{}))
		for range 4 {
			remains = append(remains, disk.PowerLoss(vfs.CrashCloneCfg{UnsyncedDataPercent: 50, RNG: rng}))
		}
	}
	for range 2 {
		check(t, open(t, disk).Close())
	}
	for _, disk := range remains {
		db := open(t, disk)
		holds(t, db, "first")
		check(t, db.Close())
	}
}

func TestNoDamageToOneFileLosesKeysInSilence(t *testing.T) {
	disk := kvtest.NewDisk()
	db := open(t, disk)
	check(t, db.Commit(set("second", nil)))
	crashed := disk.PowerLoss(vfs.CrashCloneCfg{})
	check(t, db.Close())

	remove := func(fsys vfs.FS, path string) error { return fsys.Remove(path) }
	overwrite := func(data []byte) func(vfs.FS, string) error {
		return func(fsys vfs.FS, path string) error {
			f, err := fsys.Create(path, vfs.WriteCategoryUnspecified)
			check(t, err)
			_, err = f.Write(slices.Clone(data))
			return errors.Join(err, f.Close())
		}
	}
	for name, c := range map[string]struct {
		disk   *kvtest.Disk
		damage func(vfs.FS, string) error
	}{
		"removed after a crash": {crashed, remove},
		"removed":               {disk, remove},
		"emptied":               {disk, overwrite(nil)},
		"overwritten":           {disk, overwrite(bytes.Repeat([]byte("junk"), 100))},
	} {
		files, err := c.disk.List(dir)
		check(t, err)
		for _, file := range files {
			t.Run(file+" "+name, func(t *testing.T) {
				copied := c.disk.PowerLoss(vfs.CrashCloneCfg{UnsyncedDataPercent: 100, RNG: rand.New(rand.NewPCG(1, 2))})
				check(t, c.damage(copied, copied.PathJoin(dir, file)))
				refusedOrWhole(t, copied)
			})
		}
	}
}

func refusedOrWhole(t *testing.T, fsys vfs.FS) {
	for range 2 { // a refusal must not clear the way for the next attempt
		db, err := kv.Open(dir, options(fsys))
		if err == nil {
			holds(t, db, "first", "second")
			check(t, db.Close())
		} else if !strings.Contains(err.Error(), "the box in "+dir+" is damaged") {
			t.Errorf("the refusal is %q; want it to name the damaged directory", err)
		}
	}
}

func TestADirectoryOfSomethingElseIsRefusedByName(t *testing.T) {
	disk := kvtest.NewDisk()
	db := open(t, disk)
	if _, err := kv.Open(dir, options(disk)); !errors.Is(err, kv.ErrLocked) {
		t.Errorf("a second Open failed with %v; want ErrLocked", err)
	}
	check(t, db.Close())
	for want, o := range map[string]kv.Options{
		"it has format 1, and this version of Wilco reads up to format 0": {Name: "box", FS: disk},
		`it holds "box"`: {Name: "crate", Format: 1, FS: disk},
	} {
		if _, err := kv.Open(dir, o); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), dir) {
			t.Errorf("Open failed with %v; want the directory and %q", err, want)
		}
	}
	if _, err := kv.Open("/home", options(disk)); err == nil {
		t.Error("Open took over a directory that held other files")
	}
	holds(t, open(t, disk), "first")
}

func TestADiskThatFillsAtAnyWriteOnlyDelaysCommits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := kvtest.NewDisk()
		var mu sync.Mutex
		var rng *rand.Rand
		var stalls int
		disk.OnWrite = func() {
			mu.Lock()
			defer mu.Unlock()
			if rng != nil && rng.IntN(8) == 0 {
				stalls++
				disk.Full.Store(true)
			} else {
				disk.Full.Store(false)
			}
		}
		db := open(t, disk)
		mu.Lock()
		rng = rand.New(rand.NewPCG(1, 2))
		mu.Unlock()
		want := []string{"first"}
		for c := 'g'; c <= 'z'; c++ { // enough to rotate the log, flush and compact
			want = append(want, string(c))
			check(t, db.Commit(set(string(c), make([]byte, 1<<20))))
		}
		time.Sleep(time.Minute)
		check(t, db.Room())
		holds(t, open(t, disk.PowerLoss(vfs.CrashCloneCfg{})), want...)
		mu.Lock()
		defer mu.Unlock()
		if rng = nil; stalls < 10 {
			t.Errorf("the disk was full only %d times", stalls)
		}
	})
}

func TestOpenOnAFullDiskSaysSoAndHarmsNothing(t *testing.T) {
	disk := kvtest.NewDisk()
	for range 2 { // first new, then existing
		disk.Full.Store(true)
		if _, err := kv.Open(dir, options(disk)); err == nil || strings.Contains(err.Error(), "damaged") || !strings.Contains(err.Error(), "space") {
			t.Errorf("Open failed with %v; want it to blame the lack of space", err)
		}
		disk.Full.Store(false)
		db := open(t, disk)
		holds(t, db, "first")
		check(t, db.Close())
		if err := db.Commit(set("late", nil)); !errors.Is(err, kv.ErrClosed) {
			t.Errorf("Commit after Close failed with %v", err)
		}
	}
}
