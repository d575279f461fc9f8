// Package kv is a Pebble database in a directory, made safe to embed. It is
// created atomically, refused if damaged or newer, and recognised if it is a
// copy. It is quiet, and never kills the process over a full or failing disk.
package kv

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

var (
	// ErrLocked means that the directory is open already.
	ErrLocked = errors.New("it is in use by another node")
	// ErrNoSpace means that the disk is full, or nearly.
	ErrNoSpace = errors.New("the disk is full")
	// ErrClosed is the answer to every call after Close.
	ErrClosed = errors.New("the database is closed")
)

// Options say what a directory holds.
type Options struct {
	// Name is what the directory is, for its label and for errors: "ledger".
	Name string
	// Format is the version of the keys and values. An earlier one is opened, and
	// labelled as this one, so its owner must read them all. A later one is refused.
	Format int
	// Init, if set, writes the first keys of a new database.
	Init func(*pebble.Batch) error
	// Copied, if set, is called as a directory is opened that is a copy, or was
	// restored from one, and so may lack what the original went on to hold. After
	// a crash it may be called again.
	Copied func(*DB) error
	// MustExist refuses to create a database.
	MustExist bool
	// FS is the real file system if nil, and Logger silent.
	FS     vfs.FS
	Logger *slog.Logger
}

// DB is an open database. It is safe for concurrent use, even with Close.
type DB struct {
	dir     directory
	fsys    *failsafeFS
	lock    *pebble.Lock
	room    headroom
	cursors cursors
	live    liveSize

	salt      []byte
	turn      chan struct{} // holds a token during each commit
	committed chan struct{} // wakes the sealer
	stop      context.CancelFunc
	workers   sync.WaitGroup

	mu sync.RWMutex // held for reading while db is in use
	db *pebble.DB
}

// Open opens dir, or creates a database there if it is absent or empty.
func Open(dir string, o Options) (*DB, error) {
	var err error
	o.FS = cmp.Or(o.FS, vfs.Default)
	if o.FS == vfs.Default {
		// The program may change its working directory later.
		if dir, err = filepath.Abs(dir); err != nil {
			return nil, fmt.Errorf("cannot open the %s: %w", o.Name, err)
		}
	}
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler)).With(o.Name, dir)
	ctx, stop := context.WithCancel(context.Background())
	d := &DB{
		dir: directory{path: dir, Options: o, real: o.FS == vfs.Default}, fsys: newFailsafeFS(o.FS, o.Logger),
		live: liveSize{changed: make(chan struct{}, 1)}, salt: make([]byte, 8),
		turn: make(chan struct{}, 1), committed: make(chan struct{}, 1), stop: stop,
	}
	_, _ = rand.Read(d.salt) // It never fails.
	d.lock, err = d.dir.lock()
	if err != nil {
		stop()
		return nil, d.dir.cannotOpen(err)
	}
	if err := d.open(); err != nil {
		_ = d.Close() // it would only repeat err
		return nil, err
	}
	d.fsys.waitsForSpace.Store(true)
	d.workers.Go(func() { d.keepSealing(ctx) })
	d.workers.Go(func() { d.keepReclaiming(ctx) })
	return d, nil
}

func (d *DB) open() error {
	fresh, err := d.dir.prepare()
	if err != nil {
		return err
	}
	if d.dir.real {
		d.fsys.anchor, err = NewAnchor(d.dir.file(lockFile))
		if err != nil {
			return d.dir.cannotOpen(err)
		}
	}
	d.db, err = openPebble(d, fresh)
	if err == nil && fresh && d.dir.Init != nil {
		err = d.Commit(d.dir.Init)
	}
	if err == nil && d.dir.copied && d.dir.Copied != nil {
		d.dir.Logger.Warn("the directory is a copy, or was restored; whatever may have run since will not be started again")
		err = d.dir.Copied(d)
	}
	if err == nil {
		d.fsys.check(d.dir.claim(d.fsys))
	}
	if err == nil && fresh && d.Err() == nil {
		err = d.dir.finishCreating()
	}
	switch {
	case d.Err() != nil:
		return d.dir.cannotOpen(d.Err())
	case err != nil && fresh:
		return d.dir.cannotOpen(err)
	case err != nil:
		return d.Damaged(err)
	}
	return nil
}

// Damaged returns the error for a directory whose content makes no sense.
func (d *DB) Damaged(cause error) error { return d.dir.damaged(cause) }

// Get passes key's value, if there is one, to read, which must not keep it.
func (d *DB) Get(key []byte, read func(value []byte) error) (found bool, err error) {
	err = d.use(func(db *pebble.DB) error {
		it, err := d.cursors.take(db)
		if err != nil {
			return err
		}
		if found = it.SeekPrefixGE(key); found {
			var value []byte
			if value, err = it.ValueAndErr(); err == nil {
				err = read(value)
			}
		}
		return errors.Join(err, d.cursors.give(it))
	})
	return found, err
}

// Scan visits the keys in [from, to) in order, while visit asks for more. visit
// must not keep its arguments, nor call the DB.
func (d *DB) Scan(from, to []byte, visit func(key, value []byte) (more bool, err error)) error {
	return d.use(func(db *pebble.DB) error {
		it, err := db.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: to})
		if err != nil {
			return err
		}
		for ok := it.First(); ok; ok = ok && err == nil && it.Next() {
			var value []byte
			if value, err = it.ValueAndErr(); err == nil {
				ok, err = visit(it.Key(), value)
			}
		}
		return errors.Join(err, it.Close())
	})
}

// Commit writes what fill puts in a batch, atomically and durably. Readers may
// see a batch before its sync. On a full disk Commit waits for room: see Room
// and Stalled. If the disk fails, or the directory is gone, the batch may or may
// not have been written, and every later call fails.
//
// Commits take turns, each with a sync of its own, so that a crash can tear only
// the last. Group commit is for the caller to do.
func (d *DB) Commit(fill func(*pebble.Batch) error) error {
	defer signal(d.committed)
	return d.commit(fill)
}

func (d *DB) commit(fill func(*pebble.Batch) error) error {
	d.turn <- struct{}{}
	defer func() { <-d.turn }()
	return d.use(func(db *pebble.DB) error {
		batch := db.NewBatch()
		err := errors.Join(batch.LogData(d.salt, nil), fill(batch))
		if err == nil {
			err = batch.Commit(pebble.Sync)
			d.cursors.expire()
			d.fsys.inPlace()
		}
		return errors.Join(err, batch.Close())
	})
}

// use calls f with the open database. If the file system has failed, it returns that
// failure whatever f says, because Pebble was told that its writes succeeded.
func (d *DB) use(f func(*pebble.DB) error) error {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if d.db == nil {
		return ErrClosed
	}
	err := d.fsys.failure()
	if err == nil {
		err = f(d.db)
	}
	if err = cmp.Or(d.fsys.failure(), err); err != nil {
		return fmt.Errorf("the %s in %s: %w", d.dir.Name, d.dir.path, err)
	}
	return nil
}

// Err says why nothing can be written now, or is nil.
func (d *DB) Err() error { return d.fsys.err() }

// Stalled returns a channel that is closed once Err is not nil. After the disk
// recovers, ask for a new one.
func (d *DB) Stalled() <-chan struct{} { return d.fsys.state.Load().stalled }

// Room says why new work should be refused: Err, or ErrNoSpace if the disk has
// only the room left that accepted work may need. It is cheap.
func (d *DB) Room() error {
	if err := d.Err(); err != nil {
		return err
	}
	return d.room.check(&d.dir)
}

// CheckPlace returns an error if the directory is gone, which Err learns only
// from a write.
func (d *DB) CheckPlace() error {
	d.fsys.inPlace()
	return d.use(func(*pebble.DB) error { return nil })
}

// StopWaiting makes a commit fail, now or later, where it would wait for room.
// It is the first step of closing.
func (d *DB) StopWaiting() { d.fsys.waitsForSpace.Store(false) }

// Close reports a failure of the disk, if there has been one.
func (d *DB) Close() error {
	d.StopWaiting()
	d.stop()
	d.workers.Wait()
	// With the log flushed into tables, which have checksums and are listed,
	// no damage to a closed directory can go unnoticed.
	err := d.use((*pebble.DB).Flush)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.db != nil {
		d.cursors.expire()
		err = errors.Join(err, d.db.Close())
		d.dir.advanceWitness(d.fsys)
	}
	if d.lock != nil {
		err = errors.Join(err, d.lock.Close())
	}
	d.db, d.lock = nil, nil
	return err
}
