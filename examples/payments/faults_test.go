//go:build all

package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/wilco-p2p/wilco/node"
)

const (
	leastTransfers = 10_000
	atOnce         = 32
)

func orderNumber(i int64) order {
	random := rand.New(rand.NewPCG(1, uint64(i)))
	from := random.IntN(accounts)
	to := (from + 1 + random.IntN(accounts-1)) % accounts
	return order{From: strconv.Itoa(from), To: strconv.Itoa(to), Amount: 1 + random.Int64N(100), Memo: fmt.Sprint("order ", i)}
}

// load is transfers, each of which two customers send at once.
type load struct {
	*bank
	customers [2]*node.Node
	workers   sync.WaitGroup

	issued, done, refused atomic.Int64
	// outage allows refusals, after which a customer sends its key again.
	outage, ending atomic.Bool
	receipts       sync.Map // by memo
}

func startLoad(b *bank) *load {
	l := &load{bank: b, customers: [2]*node.Node{b.customer(), b.customer()}}
	for range atOnce {
		l.workers.Go(func() {
			for !l.ending.Load() && b.ctx.Err() == nil {
				l.sendTwice(orderNumber(l.issued.Add(1)))
				l.done.Add(1)
			}
		})
	}
	b.t.Cleanup(l.end)
	return l
}

func (l *load) end() {
	l.ending.Store(true)
	l.workers.Wait()
}

func (l *load) sendTwice(o order) {
	var first receipt
	var wg sync.WaitGroup
	wg.Go(func() { first = l.send(l.customers[0], o) })
	second := l.send(l.customers[1], o)
	if wg.Wait(); first != second {
		l.fail("%s has the receipts %v and %v", o.Memo, first, second)
	}
	l.receipts.Store(o.Memo, first.Number)
}

func (l *load) send(customer *node.Node, o order) receipt {
	for {
		r, err := node.CallJSON[receipt](l.ctx, customer, "payments", "transfer", o, node.Key(o.Memo))
		if !l.outage.Load() || !errors.Is(err, node.ErrBusy) {
			if err != nil {
				l.fail("%s: %v", o.Memo, err)
			}
			return r
		}
		l.refused.Add(1)
		e, _ := errors.AsType[*node.Error](err)
		time.Sleep(e.RetryAfter)
	}
}

func (l *load) fail(format string, args ...any) {
	if l.t.Context().Err() == nil {
		l.t.Errorf(format, args...)
	}
}

// flow waits for n more transfers.
func (l *load) flow(n int64) {
	goal := l.done.Load() + n
	l.await(fmt.Sprint(goal, " transfers are done"), func() bool { return l.done.Load() >= goal || l.t.Failed() })
	if l.t.Failed() {
		l.t.FailNow()
	}
}

func (l *load) reruns() int { return strings.Count(l.logged(), "starting a transfer again") }

// untilRerun repeats a fault until it has cut a transfer short, as it nearly always does.
func (l *load) untilRerun(fault func()) {
	for before := l.reruns(); l.reruns() == before; l.flow(300) {
		fault()
	}
}

// awaitEviction returns when so many replicas hold a lease, and the dead ones' runs are taken over.
func (l *load) awaitEviction(left int) {
	conn := l.connect()
	l.await("a lease has lapsed", func() (evicted bool) {
		check(l.t, conn.QueryRow(l.ctx, `select (select count(*) from payments.replicas) <= $1 and not exists (
			select from payments.records where state = 1 and owner not in (select id from payments.replicas))`, left).Scan(&evicted))
		return evicted
	})
}

func (l *load) rollingRestart() {
	for _, r := range l.replicas {
		r.stop()
		l.flow(100)
		r.start()
		l.flow(500)
	}
}

// Callers see no error at all, but for refusals once the database has stopped.
func TestEveryTransferIsAppliedOnceThroughRestartsCrashesAPauseAndAnOutage(t *testing.T) {
	b := newBank(t)
	l := startLoad(b)
	phase := func(name string, do func()) {
		began := time.Now()
		do()
		t.Logf("%s took %.1fs; by then %d transfers, %d started again, %d refusals",
			name, time.Since(began).Seconds(), l.done.Load(), l.reruns(), l.refused.Load())
	}
	l.flow(500)
	phase("two rolling restarts", func() {
		l.rollingRestart()
		l.rollingRestart()
	})
	phase("kill -9", func() {
		l.untilRerun(func() {
			b.replicas[0].kill()
			b.replicas[0].start()
			l.awaitEviction(3)
		})
	})
	phase("a pause", func() {
		l.untilRerun(func() {
			b.replicas[1].signal(syscall.SIGSTOP)
			defer b.replicas[1].signal(syscall.SIGCONT)
			l.awaitEviction(2)
			l.flow(300)
		})
	})
	l.outage.Store(true)
	phase("a restart of the database", func() { l.untilRerun(func() { check(t, b.db.Restart()) }) })
	phase("a crash of the database", func() { l.untilRerun(func() { check(t, errors.Join(b.db.Crash(), b.db.Start())) }) })
	phase("the rest", func() { l.flow(leastTransfers - l.done.Load()) })
	l.end()
	l.audit()
}

// audit compares the books with the orders that were sent and the receipts that came back.
func (l *load) audit() {
	conn, change, applied := l.connect(), map[string]int64{}, map[string][]int64{}
	var name string
	var number, total int64
	rows, _ := conn.Query(l.ctx, `select memo, receipt from transfers`)
	_, err := pgx.ForEachRow(rows, []any{&name, &number}, func() error {
		applied[name] = append(applied[name], number)
		return nil
	})
	check(l.t, err)
	for i := range l.issued.Load() {
		o := orderNumber(i + 1)
		change[o.From] -= o.Amount
		change[o.To] += o.Amount
		if told, _ := l.receipts.Load(o.Memo); len(applied[o.Memo]) != 1 || told != applied[o.Memo][0] {
			l.t.Fatalf("%s was applied as %v, and its customers were told %v", o.Memo, applied[o.Memo], told)
		}
	}
	rows, _ = conn.Query(l.ctx, `select name, balance from accounts`)
	_, err = pgx.ForEachRow(rows, []any{&name, &number}, func() error {
		if total += number; number != opening+change[name] {
			return fmt.Errorf("account %s has %d, want %d", name, number, opening+change[name])
		}
		return nil
	})
	check(l.t, err)
	if total != accounts*opening || int64(len(applied)) != l.issued.Load() {
		l.t.Errorf("the balances add up to %d after %d transfers of %d", total, len(applied), l.issued.Load())
	}
}
