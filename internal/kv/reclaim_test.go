package kv_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/wilco-p2p/wilco/internal/kv/kvtest"
)

func TestSpaceReturnsWithNoFurtherWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const values, size = 5, 14 << 20
		disk, value := kvtest.NewDisk(), make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(value)
		db := open(t, disk)
		each := func(do func(b *pebble.Batch, key []byte) error) {
			check(t, db.Commit(func(b *pebble.Batch) error {
				for i := range values {
					check(t, do(b, fmt.Append(nil, "key", i)))
				}
				return nil
			}))
		}
		each(func(b *pebble.Batch, key []byte) error { return b.Set(key, value, nil) })
		db.SetLive(values * size)
		time.Sleep(time.Minute)
		each(func(b *pebble.Batch, key []byte) error { return b.Delete(key, nil) })
		db.SetLive(0)
		time.Sleep(5 * time.Second)
		if used := disk.Used(dir); used > 1<<20 {
			t.Errorf("%d bytes are in use for one small key", used)
		}
		holds(t, db, "first")
	})
}
