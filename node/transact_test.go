package node_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/nodetest"
)

var errOutage = errors.New("the database went away")

// database is a store with transactions, each of which stands for one write.
type database struct {
	dedup.Store
	// begin and commit, if set, come before the first of each. Their error is its error.
	begin  func(context.Context) error
	commit func(apply func() error) error

	begun, commits, open, writes atomic.Int64
	claimant                     atomic.Value // the latest dedup.Stopper
}

func (d *database) Update(ctx context.Context, c *dedup.Change, step *dedup.Step) error {
	if c.Run != nil {
		d.claimant.Store(c.Run)
	}
	return d.Store.Update(ctx, c, step)
}

func (d *database) Begin(ctx context.Context) (dedup.StoreTx, error) {
	if d.begun.Add(1) == 1 && d.begin != nil {
		return nil, d.begin(ctx)
	}
	d.open.Add(1)
	return &transaction{db: d}, nil
}

type transaction struct {
	db    *database
	ended bool
}

func (t *transaction) Context(parent context.Context) context.Context { return parent }
func (t *transaction) Transient(err error) bool                       { return errors.Is(err, errOutage) }

func (t *transaction) Rollback() {
	if !t.ended {
		t.ended = true
		t.db.open.Add(-1)
	}
}

func (t *transaction) Commit(ctx context.Context, c dedup.Change) error {
	defer t.Rollback()
	apply := func() error {
		err := t.db.Update(ctx, &c, new(dedup.Step))
		if err == nil {
			t.db.writes.Add(1)
		}
		return err
	}
	if t.db.commits.Add(1) == 1 && t.db.commit != nil {
		return t.db.commit(apply)
	}
	return apply()
}

// bank is b and c, which share a database, and a, which calls them.
type bank struct {
	*pair
	*database
	first atomic.Pointer[node.Node] // at which the handler first started
}

// withBank runs test with an operation that does first, if that is not nil,
// at its first start, and otherwise echoes. It then expects so many writes.
func withBank(t *testing.T, db *database, first node.Handler, opt node.OpOption, writes int64, test func(*testing.T, *bank)) {
	t.Helper()
	nodetest.Run(t, []string{"a", "b", "c"}, func(t *testing.T, net *nodetest.Network) {
		db.Store = dedup.NewMemoryStore()
		r := &bank{pair: &pair{Network: net}, database: db}
		for _, name := range []string{"b", "c"} {
			net.Start(name, node.Config{Allow: []string{"a"}, Ledger: dedup.New(db, dedup.Options{})}, func(n *node.Node) {
				n.Handle("op", func(ctx context.Context, req *node.Request) ([]byte, error) {
					starts := r.starts.Add(1)
					if req.Again != (starts > 1) {
						t.Errorf("at start %d Again is %v", starts, req.Again)
					}
					if r.first.CompareAndSwap(nil, n) && first != nil {
						return first(ctx, req)
					}
					return req.Body, nil
				}, opt)
			})
		}
		r.a = net.Start("a", node.Config{Groups: map[string]node.Group{"both": {Members: []string{"b", "c"}, SharedLedger: true}}}, nil)
		test(t, r)
		if db.writes.Load() != writes || db.open.Load() != 0 {
			t.Errorf("%d writes were committed and %d transactions are open; want %d and 0", db.writes.Load(), db.open.Load(), writes)
		}
	})
}

func (r *bank) pay(ctx context.Context, opts ...node.CallOption) error {
	reply, err := r.a.Node().Call(ctx, "both", "op", []byte("paid"), opts...)
	if err == nil && string(reply) != "paid" {
		return errors.New("the reply is " + string(reply))
	}
	return err
}

func failing(err error) node.Handler {
	return func(context.Context, *node.Request) ([]byte, error) { return nil, err }
}

func TestATransactionalRequestIsAppliedOnceWhateverCutsItShort(t *testing.T) {
	rolledBack := errors.Join(dedup.ErrRolledBack, errOutage)
	for name, c := range map[string]struct {
		begin  func(context.Context) error
		first  node.Handler
		fault  func(*bank)
		commit func(apply func() error) error
		starts int64
	}{
		"nothing":                   {starts: 1},
		"no connection":             {begin: func(context.Context) error { return errOutage }, starts: 1},
		"an outage in the handler":  {first: failing(errOutage), starts: 2},
		"an outage at the commit":   {commit: func(func() error) error { return rolledBack }, starts: 2},
		"a commit that is not told": {commit: func(apply func() error) error { return errors.Join(apply(), errOutage) }, starts: 1},
		"a shutdown":                {first: slowEcho(time.Minute), fault: func(r *bank) { _ = r.first.Load().Close() }, starts: 2},
		"a lapsed lease":            {first: slowEcho(time.Minute), fault: (*bank).loseClaim, starts: 2},
	} {
		for kind, opts := range map[string][]node.CallOption{"call": nil, "key": {node.Key("k")}} {
			t.Run(name+"/"+kind, func(t *testing.T) {
				db := &database{begin: c.begin, commit: c.commit}
				withBank(t, db, c.first, node.Transactional(), 1, func(t *testing.T, r *bank) {
					if c.fault != nil {
						meanwhile(t, 5*time.Second, func() { c.fault(r) })
					}
					if err := r.pay(t.Context(), opts...); err != nil {
						t.Error(err)
					}
					r.wantStarts(t, c.starts)
				})
			})
		}
	}
}

// loseClaim does as a store whose lease has lapsed, before any other replica has noticed.
func (r *bank) loseClaim() { r.claimant.Load().(dedup.Stopper).Stop(dedup.ErrLost) }

func TestATransactionThatFailsOfItselfWritesNothingAndIsNotRunAgain(t *testing.T) {
	for name, c := range map[string]struct {
		first  node.Handler
		commit func(func() error) error
		code   node.Code
	}{
		"an error":     {first: failing(errors.New("no funds")), code: node.ErrFailed},
		"a panic":      {first: func(context.Context, *node.Request) ([]byte, error) { panic("oops") }, code: node.ErrPanic},
		"a constraint": {commit: func(func() error) error { return dedup.ErrRolledBack }, code: node.ErrFailed},
	} {
		t.Run(name, func(t *testing.T) {
			withBank(t, &database{commit: c.commit}, c.first, node.Transactional(), 0, func(t *testing.T, r *bank) {
				for range 2 {
					wantError(t, r.pay(t.Context(), node.Key("k")), c.code, node.RanYes)
				}
				r.wantStarts(t, 1)
			})
		})
	}
}

func TestARequestThatIsCancelledWhileItWaitsForAConnectionDidNotRun(t *testing.T) {
	db := &database{begin: func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }}
	withBank(t, db, nil, node.Transactional(), 0, func(t *testing.T, r *bank) {
		wantError(t, r.pay(cancelAfter(t, 5*time.Second)), node.ErrCancelled, node.RanNo)
		r.wantStarts(t, 0)
	})
}

func TestARunThatLosesItsClaimIsInterruptedAndNotCancelled(t *testing.T) {
	withBank(t, new(database), slowEcho(time.Minute), node.DefaultTimeout(time.Hour), 0, func(t *testing.T, r *bank) {
		meanwhile(t, 5*time.Second, r.loseClaim)
		for range 2 {
			wantError(t, r.pay(t.Context(), node.Key("k")), node.ErrInterrupted, node.RanUnknown)
		}
		r.wantStarts(t, 1)
	})
}

func TestATransactionalOperationNeedsALedgerWithTransactions(t *testing.T) {
	withPair(t, echo, func(t *testing.T, p *pair) {
		defer func() {
			if recover() == nil {
				t.Error("Handle took it")
			}
		}()
		p.b.Node().Handle("pay", echo, node.Transactional())
	})
}

func TestATransactionalHandlerThatRepliesTooLateIsRolledBack(t *testing.T) {
	for code, ctx := range map[node.Code]func(*testing.T, time.Duration) context.Context{node.ErrDeadline: timeout, node.ErrCancelled: cancelAfter} {
		t.Run(string(code), func(t *testing.T) {
			withBank(t, new(database), deafEcho, node.Transactional(), 0, func(t *testing.T, r *bank) {
				wantError(t, r.pay(ctx(t, time.Second), node.Key("k")), code, node.RanYes)
				time.Sleep(time.Minute)
				wantError(t, r.pay(t.Context(), node.Key("k")), code, node.RanYes)
			})
		})
	}
}
