//go:build all

package postgres_test

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/wilco-p2p/wilco/dedup/deduptest"
	"github.com/wilco-p2p/wilco/protocol"
)

func BenchmarkKeys(b *testing.B) {
	deduptest.Bench(b, newGroup(b, server).join().Ledger, protocol.KindKey)
}

func BenchmarkCalls(b *testing.B) {
	deduptest.Bench(b, newGroup(b, server).join().Ledger, protocol.KindCall)
}

// BenchmarkPlainLoop is the yardstick: 64 callers, each with an insert and an update a call.
func BenchmarkPlainLoop(b *testing.B) {
	g := newGroup(b, server)
	g.exec(`create schema ` + g.schema + `; create table plain (id bytea primary key, reply bytea)`)
	pool, err := pgxpool.New(b.Context(), server.URL("pool_max_conns=64", "search_path="+g.schema))
	deduptest.Check(b, err)
	defer pool.Close()
	var made atomic.Int64
	var wg sync.WaitGroup
	b.ResetTimer()
	for range 64 {
		wg.Go(func() {
			for reply := make([]byte, 128); made.Add(1) <= int64(b.N); {
				id := protocol.NewID()
				_, err := pool.Exec(b.Context(), `insert into plain (id) values ($1)`, id[:])
				if err == nil {
					_, err = pool.Exec(b.Context(), `update plain set reply = $2 where id = $1`, id[:], reply)
				}
				if err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "calls/s")
}
