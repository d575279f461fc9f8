package kv_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/wilco-p2p/wilco/internal/kv"
	"github.com/wilco-p2p/wilco/internal/kv/kvtest"
)

func content(t *testing.T, fsys vfs.FS, name string) []byte {
	t.Helper()
	f, err := fsys.Open(fsys.PathJoin(dir, name))
	check(t, err)
	data, err := io.ReadAll(f)
	check(t, errors.Join(err, f.Close()))
	return data
}

func newest(t *testing.T, fsys vfs.FS, kind string) string {
	t.Helper()
	names, err := fsys.List(dir)
	check(t, err)
	return slices.Max(slices.DeleteFunc(names, func(name string) bool {
		return !strings.HasPrefix(name, kind) && !strings.HasSuffix(name, kind)
	}))
}

// crashWith returns the disk as a crash leaves it, with other content in one file.
func crashWith(t *testing.T, disk *kvtest.Disk, name string, data []byte) *kvtest.Disk {
	t.Helper()
	disk = disk.PowerLoss(vfs.CrashCloneCfg{})
	f, err := disk.Create(disk.PathJoin(dir, name), vfs.WriteCategoryUnspecified)
	check(t, err)
	_, err = f.Write(slices.Clone(data))
	check(t, errors.Join(err, f.Sync(), f.Close()))
	return disk
}

func flip(data []byte, bit int) []byte {
	data = slices.Clone(data)
	data[bit/8] ^= 1 << (bit % 8)
	return data
}

func wantRefusal(t *testing.T, fsys vfs.FS, file, what string) {
	t.Helper()
	db, err := kv.Open(dir, options(fsys))
	if err == nil {
		check(t, db.Close())
	}
	if err == nil || !strings.Contains(err.Error(), "the box in "+dir+" is damaged: its file "+file) {
		t.Fatalf("with %s, Open said %v; want a refusal that names %s", what, err, file)
	}
}

// fill commits values of a few bytes to a few blocks, and returns all the keys.
func fill(t *testing.T, db *kv.DB, rng *rand.Rand) []string {
	want := []string{"first"}
	for i := range 1 + rng.IntN(20) {
		want = append(want, fmt.Sprintf("key %02d", i))
		check(t, db.Commit(set(want[i+1], bytes.Repeat([]byte{1}, rng.IntN(1<<rng.IntN(17))))))
	}
	return want
}

func TestAFlippedBitInAnyCommitIsRefusedByName(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			rng, disk := rand.New(rand.NewPCG(seed, 0)), kvtest.NewDisk()
			if seed%2 == 0 { // The first log has another format than the rest.
				check(t, open(t, disk).Close())
			}
			fill(t, open(t, disk), rng)
			log := newest(t, disk, ".log")
			committed := len(content(t, disk, log))
			time.Sleep(time.Second) // for the seal
			data := content(t, disk, log)
			for i := range 60 {
				bit := []int{rng.IntN(8 * committed), rng.IntN(8 * 19), 8*committed - 1 - rng.IntN(8*19)}[i%3]
				wantRefusal(t, crashWith(t, disk, log, flip(data, bit)), log, fmt.Sprintf("seed %d and bit %d flipped", seed, bit))
			}
		})
	}
}

func TestAFlippedBitDoesNotPassForTheEndOfALogThatIsBeingFlushed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := kvtest.NewDisk()
		check(t, open(t, disk).Commit(set("second", nil)))
		rotated := crashWith(t, disk, "000004.log", nil)
		const lowestBitOfLogNumber = 8 * 7
		wantRefusal(t, crashWith(t, rotated, "000002.log", flip(content(t, disk, "000002.log"), lowestBitOfLogNumber)), "000002.log", "log 2 marked as log 3")
	})
}

func TestATornLastCommitIsDroppedAndTheRestOpens(t *testing.T) {
	const sector = 512
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			rng, disk := rand.New(rand.NewPCG(seed, 1)), kvtest.NewDisk()
			db := open(t, disk)
			want := fill(t, db, rng)
			log := newest(t, disk, ".log")
			synced := len(content(t, disk, log))
			size := 2*sector + rng.IntN(4*sector)
			if seed == 0 { // Pebble takes a second over each torn chunk of a whole block.
				size = 70_000
			}
			check(t, db.Commit(set("torn", bytes.Repeat([]byte{1}, size))))
			data := content(t, disk, log)

			// Sectors reach the disk in any order, over zeros or over an older log.
			holed := slices.Clone(data)
			for i, lost := synced, rng.IntN(len(data)-synced-sector); i < len(data); i = i - i%sector + sector {
				if end := min(i-i%sector+sector, len(data)); rng.IntN(8) == 0 || i >= synced+lost && i < synced+lost+sector {
					copy(holed[i:end], bytes.Repeat([]byte{byte(seed % 2 * 0xa5)}, sector))
				}
			}
			for _, torn := range [][]byte{holed, data[:synced+rng.IntN(len(data)-synced-19)]} {
				holds(t, open(t, crashWith(t, disk, log, torn)), want...)
			}
		})
	}
}

func TestATornValueThatHoldsAnotherLogIsNotTakenForDamage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, other := kvtest.NewDisk(), kvtest.NewDisk()
		check(t, open(t, other).Commit(set("second", nil)))
		db := open(t, disk)
		log := newest(t, disk, ".log")
		check(t, db.Commit(set("backup", append(content(t, other, log), "the end"...))))
		data := content(t, disk, log)
		holds(t, open(t, crashWith(t, disk, log, data[:len(data)-1])), "first")
	})
}

func TestAFlippedBitInTheManifestLosesNothingInSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := kvtest.NewDisk()
		db := open(t, disk)
		check(t, db.Commit(set("second", nil)))
		check(t, db.Close())
		open(t, disk)
		time.Sleep(time.Second)
		manifest := newest(t, disk, "MANIFEST")
		data := content(t, disk, manifest)
		for i := range data {
			wantRefusal(t, crashWith(t, disk, manifest, flip(data, 8*i+i%8)), manifest, fmt.Sprintf("byte %d changed", i))
		}
	})
}
