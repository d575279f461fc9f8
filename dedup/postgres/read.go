package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/wilco-p2p/wilco/dedup"
)

// readSQL returns a row for each key, in order, until the records add up to $3 bytes.
const readSQL = `
select record from (
	select n, record, sum(coalesce(size, 0)) over (order by n) - coalesce(size, 0) as before
	from unnest($1::bytea[], $2::text[]) with ordinality as k (id, caller, n)
	left join lateral (select record, size from wilco.records r where r.id = k.id and r.caller = k.caller offset 0) r on true
) sized where before < $3 order by n`

// read fetches one record, which is Absent if there is none.
type read struct {
	key    dedup.Key
	record *dedup.Record
	err    error // of this record alone
}

func (*read) weight() int { return 0 }

func (s *store) readBatch(ctx context.Context, reads []*read) error {
	for len(reads) > 0 {
		n, err := s.readSome(ctx, reads, true)
		if err != nil {
			return err
		}
		reads = reads[n:]
	}
	return nil
}

// readSome does the first n of the reads: at least one, and no more than fit a batch.
// With replicated, it returns only once any synchronous standby has what it read.
func (s *store) readSome(ctx context.Context, reads []*read, replicated bool) (n int, err error) {
	ids, callers := make([][]byte, len(reads)), make([]string, len(reads))
	for i, r := range reads {
		ids[i], callers[i] = r.key.ID[:], r.key.Caller
	}
	ctx, cancel := context.WithTimeout(ctx, allowance(maxBatchBytes))
	defer cancel()

	scan := func(rows pgx.Rows) error {
		var data []byte
		_, err := pgx.ForEachRow(rows, []any{&data}, func() error {
			r := reads[n]
			if n++; data == nil {
				r.record = &dedup.Record{Key: r.key}
			} else {
				r.record, r.err = dedup.Decode(r.key, data)
			}
			return nil
		})
		return err
	}
	err = s.transact(ctx, func(b *pgx.Batch) {
		b.Queue(s.sql(readSQL), ids, callers, maxBatchBytes).Query(scan)
		if replicated {
			b.Queue(s.sql(barrierSQL))
		}
	})
	return n, err
}
