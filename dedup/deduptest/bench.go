package deduptest

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/protocol"
)

// Bench measures whole calls, made by 64 callers: Claim, Finish and Forget.
func Bench(b *testing.B, l *dedup.Ledger, kind protocol.Kind) {
	b.ReportAllocs()
	b.ResetTimer()
	Load(b, l, kind, b.N)
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "calls/s")
}

// Load makes n calls with replies of 128 bytes.
func Load(tb testing.TB, l *dedup.Ledger, kind protocol.Kind, n int) {
	const callers, perForget = 64, 32
	var made atomic.Int64
	var wg sync.WaitGroup
	for range callers {
		wg.Go(func() {
			ctx, req, reply := tb.Context(), NewRequest(kind), &dedup.Outcome{Body: make([]byte, 128)}
			var forget protocol.Forget
			for made.Add(1) <= int64(n) {
				req.ID = protocol.NewID()
				claim, _, err := l.Claim(ctx, req)
				if err == nil {
					err = l.Finish(ctx, claim, reply)
				}
				if err != nil {
					tb.Error(err)
					return
				}
				if kind == protocol.KindKey {
					continue
				}
				forget.Drop = forget.Drop.Append(req.ID)
				if forget.Drop.Len() == perForget {
					l.Forget(req.Caller, &forget)
					forget.Drop = forget.Drop[:0]
				}
			}
		})
	}
	wg.Wait()
}
