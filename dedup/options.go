package dedup

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/wilco-p2p/wilco/protocol"
)

const (
	memoryMaxRecords = 4_000_000
	memoryMaxBytes   = 2 << 30
	storedMaxRecords = 200_000_000
	storedMaxBytes   = 128 << 30
)

// Options configure a ledger. The zero value of each is the default.
type Options struct {
	// Grace is how long a record outlives its deadline: 1 minute.
	Grace time.Duration
	// KeyRetention is how long a keyed result is kept: 24 hours.
	KeyRetention time.Duration

	// MaxRecords and MaxBytes are where the ledger starts to refuse new work:
	// 4 million records or 2 GiB in memory, 200 million or 128 GiB otherwise.
	// Work already claimed is always recorded, so bytes may overshoot.
	MaxRecords int
	MaxBytes   int64
	// MaxCallerRecords and MaxCallerBytes are one caller's share: half.
	MaxCallerRecords int
	MaxCallerBytes   int64

	// Logger gets the errors of background work. Nil is silent.
	Logger *slog.Logger
	// FS is the file system of [Open]. Nil is the real one.
	FS vfs.FS
}

func (o Options) withDefaults(records int, bytes int64) Options {
	o.Grace = orDefault(o.Grace, protocol.DefaultGrace)
	o.KeyRetention = orDefault(o.KeyRetention, protocol.DefaultKeyRetention)
	o.MaxRecords = orDefault(o.MaxRecords, records)
	o.MaxBytes = orDefault(o.MaxBytes, bytes)
	o.MaxCallerRecords = orDefault(o.MaxCallerRecords, o.MaxRecords-o.MaxRecords/2)
	o.MaxCallerBytes = orDefault(o.MaxCallerBytes, o.MaxBytes-o.MaxBytes/2)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	return o
}

func orDefault[T ~int | ~int64](value, fallback T) T {
	if value <= 0 {
		return fallback
	}
	return value
}
