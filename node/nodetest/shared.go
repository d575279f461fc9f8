package nodetest

import (
	"context"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/protocol"
)

// Lease is how long the runs of a crashed replica stay running in a shared
// ledger. It is the default of the ledger in PostgreSQL.
const Lease = 4 * time.Second

// ShareLedger makes replicas of the hosts: the nodes that start there from now
// on use one ledger, which outlives them all, as one in a database does. A
// replica that crashes can write no more, and its runs become interrupted after
// Lease. The runs of one that closes become interrupted at once.
func (net *Network) ShareLedger(names ...string) {
	db := &database{store: dedup.NewMemoryStore(), latency: &net.ledgerLatency, runs: make(map[dedup.Key]sharedRun)}
	for _, name := range names {
		net.Host(name).database = db
	}
}

// SetLedgerLatency sets the time that a change takes to reach a shared ledger,
// and its answer to return. It is zero at first.
func (net *Network) SetLedgerLatency(d time.Duration) { net.ledgerLatency.Store(int64(d)) }

// LoseLease treats the replica on the host as if it had been silent for longer
// than its lease. Its runs become interrupted, their handlers are told to stop,
// and it goes on serving.
func (h *Host) LoseLease() {
	r := h.replica.Load()
	if r == nil {
		panic("nodetest: " + h.name + " runs no replica; call ShareLedger before Start")
	}
	r.evict()
}

// database is what the replicas share.
type database struct {
	store   dedup.Store
	latency *atomic.Int64

	mu   sync.Mutex // makes a change and its entry in runs atomic
	runs map[dedup.Key]sharedRun
}

// sharedRun is a Running record and the replica that holds its claim.
type sharedRun struct {
	owner   *replica
	orphan  dedup.Change  // interrupts the record
	stopper dedup.Stopper // may be nil
}

// replica is one process's connection to a database. It implements dedup.SharedStore.
type replica struct {
	dedup.Store // for what only reads
	db          *database
	crashed     atomic.Bool
}

func (db *database) connect() *replica { return &replica{Store: db.store, db: db} }

// roundTrip calls do at the database, unless the replica crashes first.
func (r *replica) roundTrip(do func() error) error {
	if r.crashed.Load() {
		return dedup.ErrClosed
	}
	latency := time.Duration(r.db.latency.Load())
	time.Sleep(latency)
	defer time.Sleep(latency)
	r.db.mu.Lock()
	defer r.db.mu.Unlock()
	if r.crashed.Load() {
		return dedup.ErrClosed
	}
	return do()
}

func (r *replica) Update(ctx context.Context, c *dedup.Change, step *dedup.Step) error {
	return r.roundTrip(func() error {
		err := r.db.store.Update(ctx, c, step)
		switch {
		case err != nil || !step.Write:
		case step.Claims():
			r.db.runs[c.Key] = sharedRun{owner: r, orphan: dedup.Orphan(&step.After), stopper: c.Run}
		default:
			delete(r.db.runs, c.Key)
		}
		return err
	})
}

func (r *replica) Tidy(ctx context.Context, changes iter.Seq[dedup.Change]) error {
	return r.roundTrip(func() error { return r.db.store.Tidy(ctx, changes) })
}

func (r *replica) Stop(_ context.Context, running *dedup.Record, reason string) error {
	var run sharedRun
	err := r.roundTrip(func() error {
		run = r.db.runs[running.Key]
		return nil
	})
	if run.stopper != nil {
		run.stopper.Stop(protocol.Faultf(protocol.Cancelled, protocol.RanYes, "%s", reason))
	}
	return err
}

func (r *replica) Close() error {
	if !r.crashed.Load() {
		r.evict()
	}
	return nil
}

func (r *replica) crash() {
	r.crashed.Store(true)
	time.AfterFunc(Lease, r.evict)
}

// evict interrupts the replica's runs, and tells them so.
func (r *replica) evict() {
	var lost []dedup.Stopper
	r.db.mu.Lock()
	for key, run := range r.db.runs {
		if run.owner != r {
			continue
		}
		delete(r.db.runs, key)
		_ = r.db.store.Update(context.Background(), &run.orphan, new(dedup.Step)) // the claim holds, so it cannot fail
		if run.stopper != nil {
			lost = append(lost, run.stopper)
		}
	}
	r.db.mu.Unlock()
	for _, run := range lost {
		run.Stop(dedup.ErrLost)
	}
}
