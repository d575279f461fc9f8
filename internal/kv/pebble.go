package kv

import (
	"fmt"
	"log/slog"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
)

// Pebble takes memory for these only as it needs it. The cache includes the memtables.
const (
	cacheSize    = 48 << 20
	memTableSize = 8 << 20
)

// maxManifest is how long Pebble's log of its own files grows. The default is 128 MiB.
const maxManifest = 1 << 20

func openPebble(d *DB, fresh bool) (db *pebble.DB, err error) {
	log := d.dir.Logger
	o := &pebble.Options{
		FS:                  d.fsys,
		Lock:                d.lock,
		ErrorIfNotExists:    !fresh,
		FormatMajorVersion:  pebble.FormatTableFormatV6,
		CacheSize:           cacheSize,
		MemTableSize:        memTableSize,
		MaxManifestFileSize: maxManifest,
		// Each compaction of level 0 rewrites the level below, so let it gather
		// more first. Filters keep the extra files cheap to read.
		L0CompactionThreshold: 12,
		L0StopWritesThreshold: 36,
		Logger:                logger{log},
		EventListener: &pebble.EventListener{
			// The read that found it fails too. By default it would be fatal.
			DataCorruption: func(info pebble.DataCorruptionInfo) {
				log.Error("a file is damaged", "file", info.Path, "error", info.Details)
			},
			BackgroundError: func(err error) { log.Warn("background work on the database failed", "error", err) },
			WALCreated: func(info pebble.WALCreateInfo) {
				if info.Err == nil {
					d.dir.writeLabel(d.fsys, func(l *label) { l.Log, l.Salt = uint64(info.FileNum), d.salt })
				}
			},
		},
	}
	o.Levels[0].FilterPolicy = bloom.FilterPolicy(10) // the other levels inherit it
	o.Experimental.CompactionScheduler = new(serialScheduler)

	// Pebble panics over some kinds of damage.
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%v", r)
		}
	}()
	return pebble.Open(d.dir.path, o)
}

// logger keeps Pebble's running commentary out of ordinary output.
type logger struct{ log *slog.Logger }

func (logger) Infof(string, ...any) {}

func (l logger) Errorf(format string, args ...any) { l.log.Warn(fmt.Sprintf(format, args...)) }

// Fatalf must not return. failsafeFS keeps disk errors from it, which leaves
// only Pebble's own broken invariants.
func (logger) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
