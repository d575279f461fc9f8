package postgres

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/wilco-p2p/wilco/dedup"
)

// swapSQL makes each change whose record is still as its author saw it, and
// returns the numbers of those. State 0 is absent. Only a replica with a lease
// may claim, and number 0 says that this one has none. "Not exists" spares an
// insert from waiting for whoever is updating the record that is in its way.
const swapSQL = `
with c as (
	select * from unnest($2::bytea[], $3::text[], $4::smallint[], $5::bigint[], $6::smallint[], $7::bigint[],
		$8::bigint[], $9::bigint[], $10::bytea[], $11::bigint[], $12::bigint[]) with ordinality
	as c (id, caller, old_state, old_fence, state, fence, expires, size, record, bytes, interrupted, n)
), replica as (
	select exists (select from wilco.replicas where id = $1) as leased
), inserted as (
	insert into wilco.records (id, caller, state, fence, expires, size, record, owner)
	select id, caller, state, fence, nullif(expires, -1), size, record, case state when 1 then $1::bigint end from c
	where old_state = 0 and (state <> 1 or (select leased from replica))
		and not exists (select from wilco.records r where r.id = c.id and r.caller = c.caller offset 0)
	on conflict do nothing
	returning array_position($7, fence)::bigint as n, caller, 1 as records, size as bytes, 0::bigint as interrupted
), updated as (
	update wilco.records r set state = c.state, fence = c.fence, expires = nullif(c.expires, -1), size = c.size,
		record = c.record, owner = case c.state when 1 then $1 end, cancel = null
	from c where c.old_state <> 0 and c.state <> 0 and (c.state <> 1 or (select leased from replica))
		and r.id = c.id and r.caller = c.caller and r.state = c.old_state and r.fence = c.old_fence
	returning c.n, r.caller, 0, c.bytes, c.interrupted
), deleted as (
	delete from wilco.records r using c
	where c.state = 0 and r.id = c.id and r.caller = c.caller and r.state = c.old_state and r.fence = c.old_fence
	returning c.n, r.caller, -1, c.bytes, c.interrupted
), swapped as (
	table inserted union all table updated union all table deleted
), counted as (
	insert into wilco.growth select caller, sum(records), sum(bytes), sum(interrupted) from swapped group by caller
)
select n from swapped union all select 0 from replica where not leased`

// minRate, in bytes a second, is the slowest that a large batch may travel.
const minRate = 1 << 20

var errNoLease = errors.New("this replica's lease has lapsed, and it is rejoining")

// swap replaces one version of a record with another.
type swap struct {
	before, after *dedup.Record
	encoded       bytes.Buffer

	made    bool
	noLease bool
}

func newSwap(before, after *dedup.Record) (*swap, error) {
	w := &swap{before: before, after: after}
	if after.State == dedup.Absent {
		return w, nil
	}
	return w, after.Encode(&w.encoded)
}

func (w *swap) weight() int { return w.encoded.Len() }

func (s *store) swapBatch(ctx context.Context, swaps []*swap) error {
	return s.swapIn(ctx, s.transact, swaps)
}

// sender sends the statements that fill queues, in one round trip.
type sender func(ctx context.Context, fill func(*pgx.Batch)) error

// swapIn tries all the swaps in one round trip. After an error they may or may
// not have been made.
func (s *store) swapIn(ctx context.Context, send sender, swaps []*swap) error {
	// Replicas that take rows in the same order do not deadlock.
	slices.SortFunc(swaps, func(a, b *swap) int {
		return cmp.Or(bytes.Compare(a.after.ID[:], b.after.ID[:]), cmp.Compare(a.after.Caller, b.after.Caller))
	})
	args, size := swapArgs(s.replica, swaps)
	ctx, cancel := context.WithTimeout(ctx, allowance(size))
	defer cancel()

	var made []int
	if err := send(ctx, func(b *pgx.Batch) { collect(b.Queue(s.sql(swapSQL), args...), pgx.RowTo[int], &made) }); err != nil {
		return err
	}
	noLease := slices.Contains(made, 0)
	for _, w := range swaps {
		w.noLease = noLease && w.after.State == dedup.Running
	}
	for _, n := range made {
		if n > 0 {
			swaps[n-1].made = true
		}
	}
	return nil
}

// swapArgs turns swaps into the columns of swapSQL, and adds up their weight.
func swapArgs(replica int64, swaps []*swap) (args []any, weight int) {
	n := len(swaps)
	ids, records, callers := make([][]byte, n), make([][]byte, n), make([]string, n)
	oldStates, states := make([]int16, n), make([]int16, n)
	numbers := func() []int64 { return make([]int64, n) }
	oldFences, fences, expires, sizes, grown, interrupted := numbers(), numbers(), numbers(), numbers(), numbers(), numbers()
	for i, w := range swaps {
		ids[i], callers[i], records[i] = w.after.ID[:], w.after.Caller, w.encoded.Bytes()
		oldStates[i], oldFences[i] = int16(w.before.State), column(w.before.Fence)
		states[i], fences[i] = int16(w.after.State), column(w.after.Fence)
		expires[i], sizes[i] = -1, w.after.Size()
		if w.after.CanExpire() {
			expires[i] = int64(w.after.Expires)
		}
		growth := dedup.Growth(w.before, w.after)
		grown[i], interrupted[i] = growth.Bytes, int64(growth.Interrupted)
		weight += w.weight()
	}
	return []any{replica, ids, callers, oldStates, oldFences, states, fences, expires, sizes, records, grown, interrupted}, weight
}

// allowance is how long a statement that carries size bytes may take.
func allowance(size int) time.Duration {
	return statementTimeout + time.Duration(size/minRate)*time.Second
}
