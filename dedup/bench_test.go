package dedup_test

import (
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/dedup/deduptest"
	"github.com/wilco-p2p/wilco/protocol"
)

func BenchmarkMemory(b *testing.B) {
	deduptest.Bench(b, deduptest.Wrap(b, dedup.NewMemory(dedup.Options{})).Ledger, protocol.KindCall)
}

func openReal(b *testing.B, path string) *dedup.Ledger {
	l, err := dedup.Open(path, dedup.Options{})
	deduptest.Check(b, err)
	return deduptest.Wrap(b, l).Ledger
}

func BenchmarkDiskCalls(b *testing.B) {
	deduptest.Bench(b, openReal(b, b.TempDir()), protocol.KindCall)
}

func BenchmarkDiskKeys(b *testing.B) { deduptest.Bench(b, openReal(b, b.TempDir()), protocol.KindKey) }

func BenchmarkDiskKeysAfterAMillion(b *testing.B) {
	path := b.TempDir()
	l := openReal(b, path)
	deduptest.Load(b, l, protocol.KindKey, 1_000_000)
	deduptest.Check(b, l.Close())
	start := time.Now()
	l = openReal(b, path)
	restart := time.Since(start)
	b.Run("full", func(b *testing.B) {
		deduptest.Bench(b, l, protocol.KindKey)
		b.ReportMetric(restart.Seconds(), "s/restart")
	})
}
