package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/wilco-p2p/wilco/internal/kv"
	"github.com/wilco-p2p/wilco/protocol"
)

var (
	// ErrFull refuses a new entry: a limit is reached, or the disk has no room.
	ErrFull = errors.New("the outbox is full")
	// ErrUnsure means that a change may or may not have reached the disk.
	ErrUnsure = errors.New("the disk has not confirmed the write")
)

// Options configure a store. All but FS, Logger and Changed are required.
type Options struct {
	// MaxSends bounds the entries that have not succeeded, and MaxBytes the size of all.
	MaxSends int
	MaxBytes int64
	// Wall is the wall clock's reading at an instant.
	Wall func(time.Time) time.Time
	// Changed is told of each change once it is on disk, in order. It must not block.
	Changed func(before, after *Entry)

	FS     vfs.FS
	Logger *slog.Logger
}

func (o *Options) database() kv.Options {
	return kv.Options{Name: "outbox", Format: format, Copied: beginGeneration, FS: o.FS, Logger: o.Logger}
}

// Store is an open outbox. It is safe for concurrent use.
//
// One goroutine makes every change, in groups that share a sync. Entries are
// read through it too, so nobody learns what a loss of power could take back.
type Store struct {
	options Options
	db      *kv.DB
	clock   clock

	edits            chan *edit // unbuffered: whoever waits to send is the queue
	closing, stopped chan struct{}

	// The writer owns these.
	totals totals
	due    time.Time // no entry is Due before it; zero if none is at all
}

// Open returns the outbox in dir, which it creates if need be. One that is
// damaged, or from a newer Wilco, is refused and left as it is. In one that is a
// copy, no send is believed to be undelivered; see Entry.AskOnly.
func Open(dir string, options Options) (*Store, error) {
	db, err := kv.Open(dir, options.database())
	if err != nil {
		return nil, err
	}
	s := &Store{
		options: options, db: db,
		edits: make(chan *edit), closing: make(chan struct{}), stopped: make(chan struct{}),
	}
	s.totals, err = readTotals(db)
	if err == nil {
		_, s.due, err = readDue(db, time.Unix(0, 0), time.Time{}, 0)
	}
	if err != nil {
		return nil, errors.Join(db.Damaged(err), db.Close())
	}
	s.clock.wall = options.Wall
	s.clock.resume(s.totals.Clock)
	db.SetLive(s.totals.Bytes)
	go s.keepWriting()
	return s, nil
}

// Renew treats the outbox in dir, which must not be open, as a copy. It is for a
// restore that Open cannot notice.
func Renew(dir string, options Options) error {
	db, err := kv.Open(dir, options.database())
	if err != nil {
		return err
	}
	return errors.Join(beginGeneration(db), db.Close())
}

// Update passes id's entry, which may not exist, to change, and returns it once
// it is on disk. If change fails nothing is written. change must not block.
//
// ctx bounds the wait for a turn, and for a disk that refuses writes.
func (s *Store) Update(ctx context.Context, id protocol.ID, change func(e *Entry, now time.Time) error) (Entry, error) {
	e := &edit{id: id, change: change, done: make(chan struct{})}
	select {
	case s.edits <- e:
	case <-s.closing:
		return Entry{}, kv.ErrClosed
	case <-ctx.Done():
		return Entry{}, ctx.Err()
	}
	select {
	case <-e.done:
		return e.result, e.err
	case <-s.db.Stalled():
	}
	select {
	case <-e.done:
		return e.result, e.err
	case <-ctx.Done():
		return Entry{}, fmt.Errorf("%w: %w", ErrUnsure, ctx.Err())
	}
}

// Get returns id's entry, which may not exist.
func (s *Store) Get(ctx context.Context, id protocol.ID) (Entry, error) {
	return s.Update(ctx, id, unchanged)
}

func unchanged(*Entry, time.Time) error { return nil }

// Room says why the disk can take no new entry, if it cannot.
func (s *Store) Room() error {
	err := cmp.Or(s.db.CheckPlace(), s.db.Room())
	if errors.Is(err, kv.ErrNoSpace) {
		return fmt.Errorf("%w: %w", ErrFull, err)
	}
	return err
}

// StopWaiting makes writes fail that would wait for room on the disk.
func (s *Store) StopWaiting() { s.db.StopWaiting() }

// Close is called once.
func (s *Store) Close() error {
	s.StopWaiting()
	close(s.closing)
	<-s.stopped
	return s.db.Close()
}
