//go:build all

package main

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/wilco-p2p/wilco/node"
)

type answer struct {
	receipt
	err error
}

// ask returns once r has accepted the order and, if that is asked, started it.
func (r *replica) ask(ctx context.Context, o order, started bool) <-chan answer {
	answered, accepted, customer := make(chan answer, 1), make(chan struct{}), r.customer()
	accept := sync.OnceFunc(func() { close(accepted) })
	progress := node.Progress(func(e node.Event) {
		if e.Kind == node.EventAccepted && e.Running == started {
			accept()
		}
	})
	go func() {
		got, err := node.CallJSON[receipt](ctx, customer, r.addr, "transfer", o, node.Key(o.Memo), progress)
		answered <- answer{got, err}
	}()
	select {
	case <-accepted:
	case a := <-answered:
		r.t.Fatalf("%s was answered at once: %+v", o.Memo, a)
	}
	return answered
}

func TestADuplicateAtAnotherReplicaWaitsForTheRunAndCanCancelIt(t *testing.T) {
	b := newBank(t)
	conn := b.connect()
	exec := func(sql string) {
		_, err := conn.Exec(b.ctx, sql)
		check(t, err)
	}
	exec(`begin; lock table accounts`) // holds every handler mid-transaction

	ctx, cancel := context.WithCancel(b.ctx)
	defer cancel()
	original := b.replicas[0].ask(b.ctx, orderNumber(1), true)
	duplicate := b.replicas[1].ask(ctx, orderNumber(1), false)
	cancel()
	if e, ok := errors.AsType[*node.Error]((<-original).err); !ok || e.Code != node.ErrCancelled || e.Ran != node.RanYes {
		t.Errorf("after a cancel at another replica the run ended with %v", e)
	}
	if e, ok := errors.AsType[*node.Error]((<-duplicate).err); !ok || e.Code != node.ErrCancelled || e.Ran == node.RanNo {
		t.Errorf("the duplicate that was cancelled ended with %v", e)
	}

	original = b.replicas[0].ask(b.ctx, orderNumber(2), true)
	duplicate = b.replicas[2].ask(b.ctx, orderNumber(2), false)
	exec(`rollback`)
	first, second := <-original, <-duplicate
	var memos string
	check(t, errors.Join(first.err, second.err, conn.QueryRow(b.ctx, `select string_agg(memo, ', ') from transfers`).Scan(&memos)))
	if first != second || memos != orderNumber(2).Memo {
		t.Errorf("the receipts are %v and %v, and the books hold %q", first, second, memos)
	}

	overdraft := order{From: "1", To: "2", Amount: 2 * opening}
	if _, err := node.CallJSON[receipt](b.ctx, b.customer(), "payments", "transfer", overdraft); !errors.Is(err, node.ErrBadRequest) {
		t.Errorf("an overdraft gave %v", err)
	}
}
