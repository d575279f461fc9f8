package dedup_test

import (
	"encoding/binary"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/dedup/deduptest"
	"github.com/wilco-p2p/wilco/protocol"
)

func TestMemory(t *testing.T) {
	deduptest.Run(t, deduptest.Store{Open: func(_ *testing.T, o dedup.Options) *dedup.Ledger { return dedup.NewMemory(o) }})
}

func TestMemoryAllocatesOncePerCall(t *testing.T) {
	l, req, reply, ctx := deduptest.Wrap(t, dedup.NewMemory(dedup.Options{})), deduptest.NewRequest(protocol.KindCall), deduptest.Reply("hi"), t.Context()
	allocs := testing.AllocsPerRun(1000, func() {
		binary.BigEndian.PutUint64(req.ID[:], binary.BigEndian.Uint64(req.ID[:])+1)
		claim, _, _ := l.Claim(ctx, req)
		_ = l.Finish(ctx, claim, reply)
	})
	if allocs > 1 || l.Stats().Records != 1001 {
		t.Errorf("%v allocations a call for %+v; want 1", allocs, l.Stats())
	}
}

func TestMemoryIsGivenBackAfterABurst(t *testing.T) {
	for name, end := range map[string]func(*deduptest.Ledger, string, protocol.IDs){
		"forgotten": func(l *deduptest.Ledger, caller string, ids protocol.IDs) {
			l.Forget(caller, &protocol.Forget{Drop: ids})
		},
		"expired": func(*deduptest.Ledger, string, protocol.IDs) { time.Sleep(3 * time.Minute) },
	} {
		synctest.Test(t, func(t *testing.T) {
			l, req := deduptest.Wrap(t, dedup.NewMemory(dedup.Options{})), deduptest.NewRequest(protocol.KindCall)
			before := heapInUse()
			var ids protocol.IDs
			for range 50_000 {
				req.ID = protocol.NewID()
				claim, _, _ := l.Claim(t.Context(), req)
				_ = l.Finish(t.Context(), claim, &dedup.Outcome{})
				ids = ids.Append(req.ID)
			}
			deduptest.Equal(t, l.Stats().Records, 50_000)
			end(l, req.Caller, ids)
			synctest.Wait()
			deduptest.Equal(t, l.Stats(), dedup.Stats{})
			if grown := heapInUse() - before; grown > 1<<20 {
				t.Errorf("%s records left %d bytes behind", name, grown)
			}
		})
	}
}

func heapInUse() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
