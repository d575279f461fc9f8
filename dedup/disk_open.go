package dedup

import (
	"errors"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"golang.org/x/sync/semaphore"

	"github.com/wilco-p2p/wilco/internal/kv"
	"github.com/wilco-p2p/wilco/protocol"
)

// ErrLocked means that a ledger's directory is open already, here or in
// another process.
var ErrLocked = kv.ErrLocked

// Open returns the ledger that dir holds, with every run of an earlier process
// Interrupted. An absent or empty directory becomes a new ledger, with a new ID.
// One that is a copy, or was restored from a backup, is renewed as by [Renew].
// One that is damaged, or from a newer Wilco, is refused and left as it is.
func Open(dir string, options Options) (*Ledger, error) {
	db, err := openDB(dir, options, true)
	if err != nil {
		return nil, err
	}
	d := &disk{
		db: db, opened: time.Now(), next: newCommitGroup(),
		lazy: make(chan struct{}, 1), urgent: make(chan struct{}, 1),
		writes: semaphore.NewWeighted(maxLargeWrites), reads: make(chan struct{}, maxReads),
		lowSpace: make(chan struct{}, 1), closing: make(chan struct{}),
	}
	if err := d.load(); err != nil {
		return nil, errors.Join(db.Damaged(err), db.Close())
	}
	d.workers.Go(d.keepWriting)
	d.workers.Go(d.keepReclaiming)
	return New(d, options), nil
}

// Renew gives the ledger in dir, which must not be open, a new ID. Records are
// kept. A request that was first sent to the old ID is then answered from its
// record or with ledger_changed, where it might have run twice.
//
// [Open] renews a copy by itself. Use Renew after a restore that it cannot
// notice, such as that of a snapshot of a whole disk.
func Renew(dir string, options Options) (protocol.ID, error) {
	db, err := openDB(dir, options, false)
	if err != nil {
		return protocol.ID{}, err
	}
	id, err := renew(db)
	if err := errors.Join(err, db.Close()); err != nil {
		return protocol.ID{}, fmt.Errorf("renew the ledger in %s: %w", dir, err)
	}
	return id, nil
}

func renew(db *kv.DB) (protocol.ID, error) {
	old, former, err := readIDs(db)
	if err != nil {
		return protocol.ID{}, err
	}
	id := protocol.NewID()
	return id, commit(db, func(l *layout) {
		l.setID(id)
		l.set([]byte{spaceFormer}, Retire(old, former))
	})
}

func openDB(dir string, options Options, create bool) (*kv.DB, error) {
	return kv.Open(dir, kv.Options{
		Name: "ledger", Format: diskFormat, FS: options.FS, Logger: options.Logger, MustExist: !create,
		Init: func(batch *pebble.Batch) error {
			l := layout{batch: batch}
			l.setID(protocol.NewID())
			l.setClock(0)
			return l.err
		},
		Copied: func(db *kv.DB) error {
			_, err := renew(db)
			return err
		},
	})
}

// load reads what the store keeps in memory, which is not the finished records,
// and interrupts the runs that it finds.
func (d *disk) load() (err error) {
	d.id, d.former, err = readIDs(d.db)
	err = errors.Join(
		err, readOnly(d.db, spaceClock, &d.base), readUsage(d.db, &d.usage),
		readUnfinished(d.db, func(rec *Record) { d.slots.put(rec.Key, &slot{latest: rec, indexed: rec}) }),
	)
	if err == nil {
		err = d.replayWAL()
	}
	if err != nil {
		return err
	}
	for _, s := range d.slots.all {
		if step, orphan := new(Step), Orphan(s.latest); orphan.Apply(step, s.latest, d.now(), &d.usage) == nil {
			d.enqueue(s, &step.After)
		}
	}
	d.db.SetLive(d.usage.Total().Bytes)
	return nil
}
