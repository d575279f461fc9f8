package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/dedup/postgres"
	"github.com/wilco-p2p/wilco/dedup/postgres/pgtest"
	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/protocol"
)

const (
	replicaSlots  = 16
	replicaWait   = 50 * time.Millisecond
	ledgerCallers = 64
)

// replicas measures what more replicas add, and what their ledger costs.
func replicas(ctx context.Context, b *bench) error {
	db, err := pgtest.Launch()
	if err != nil {
		return err
	}
	return errors.Join(b.scaleOut(ctx, db), b.sharedLedger(ctx, db), db.Close())
}

// compare drives two kinds of work in turn, and returns their median rates.
func (b *bench) compare(ctx context.Context, callers int, works [2]work) (rates [2]float64, err error) {
	var samples [2][]sample
	for range 1 + b.rounds {
		for i, w := range works {
			s, err := drive(ctx, callers, 2*b.cell, w)
			if err != nil {
				return rates, err
			}
			samples[i] = append(samples[i], s)
		}
	}
	for i := range rates {
		rates[i] = medianOf(samples[i][1:]).Rate // the first round warms up
	}
	return rates, nil
}

type replicaSetup struct{ Ledger, Caller string }

func beReplica(ctx context.Context, s replicaSetup, say func(any)) error {
	ledger, err := postgres.Open(ctx, s.Ledger, dedup.Options{})
	if err != nil {
		return err
	}
	n, err := node.New(node.Config{
		Ledger: ledger, Listen: []string{"127.0.0.1:0"}, Allow: []string{s.Caller},
		Pools: map[string]node.Pool{"work": {Concurrency: replicaSlots}},
	})
	if err != nil {
		return errors.Join(err, ledger.Close())
	}
	defer n.Close()
	n.Handle("echo", func(ctx context.Context, req *node.Request) ([]byte, error) {
		sleep(ctx, replicaWait)
		return req.Body, nil
	}, node.InPool("work"))
	if err := n.Start(ctx); err != nil {
		return err
	}
	say(n.Addrs()[0])
	<-ctx.Done()
	return nil
}

func (b *bench) scaleOut(ctx context.Context, db *pgtest.Server) error {
	dir, err := b.tempDir()
	if err != nil {
		return err
	}
	id, err := node.Identify(dir)
	if err != nil {
		return err
	}
	members := make([]string, 3)
	for i := range members {
		replica, err := b.start(ctx, launch{role: "replica", args: replicaSetup{db.URL("wilco_schema=replicas"), id}, label: fmt.Sprint(i)}, &members[i])
		if err != nil {
			return err
		}
		defer replica.stop()
	}
	three, err := newWilcoCaller(ctx, setup{Addr: "three"}, node.Config{Dir: dir, CallOnly: true, Groups: map[string]node.Group{
		"three": {Members: members, SharedLedger: true},
	}})
	if err != nil {
		return err
	}
	defer three.Close()
	one := wilcoCaller{three.Node, members[0]}
	rates, err := b.compare(ctx, 2*replicaSlots*len(members), [2]work{echoing(one, 128), echoing(three, 128)})
	if err != nil {
		return err
	}
	fmt.Printf("calls a second: %.0f at one replica, %.0f at three\n", rates[0], rates[1])
	b.note("50 ms handlers in pools of 16", "three replicas, of one", rates[1]/rates[0], times, atLeast(2.7))
	return nil
}

// sharedLedger compares keyed records with the least that a program would write for itself.
func (b *bench) sharedLedger(ctx context.Context, db *pgtest.Server) error {
	ledger, err := postgres.Open(ctx, db.URL("wilco_schema=alone"), dedup.Options{})
	if err != nil {
		return err
	}
	defer ledger.Close()
	pool, err := pgxpool.New(ctx, db.URL(fmt.Sprint("pool_max_conns=", ledgerCallers)))
	if err != nil {
		return err
	}
	defer pool.Close()
	if _, err := pool.Exec(ctx, `create table plain (id bytea primary key, reply bytea)`); err != nil {
		return err
	}
	caller, reply := "12D3KooWA4Xop1JaT3MHxwYMkCepYsv4iPVopMXwCz5iHYdBfeSB", pattern(128)
	plain := func(ctx context.Context) error {
		id := protocol.NewID()
		_, err := pool.Exec(ctx, `insert into plain (id) values ($1)`, id[:])
		if err == nil {
			_, err = pool.Exec(ctx, `update plain set reply = $2 where id = $1`, id[:], reply)
		}
		return err
	}
	recorded := func(ctx context.Context) error {
		claim, _, err := ledger.Claim(ctx, &dedup.Request{
			Key: dedup.Key{Caller: caller, ID: protocol.NewID()}, Op: "echo", Kind: protocol.KindKey,
			Fingerprint: protocol.NewFingerprint("echo", reply), Remaining: callTimeout,
		})
		if err == nil {
			err = ledger.Finish(ctx, claim, &dedup.Outcome{Body: reply})
		}
		return err
	}
	shared := func(call func(context.Context) error) work {
		return func() func(context.Context) error { return call }
	}
	rates, err := b.compare(ctx, ledgerCallers, [2]work{shared(plain), shared(recorded)})
	if err != nil {
		return err
	}
	fmt.Printf("calls a second: %.0f by plain pgx, %.0f by the ledger\n", rates[0], rates[1])
	b.note("PostgreSQL ledger, 64 callers", "rate, of a plain insert and update", rates[1]/rates[0], times, atLeast(1))
	return nil
}
