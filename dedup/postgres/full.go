package postgres

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/wilco-p2p/wilco/dedup"
)

// roomSQL is how long it is until the first record expires whose caller begins with $1.
const roomSQL = `select greatest(expires - (select clock from wilco.ledger), 1) from wilco.records
	where expires is not null and starts_with(caller, $1) order by expires limit 1`

// forecastRoom tells a refusal for lack of room how long that will last. However
// many are refused, each quota is looked up once a heartbeat.
func (s *store) forecastRoom(ctx context.Context, caller string, refusal error) {
	full, ok := errors.AsType[*dedup.FullError](refusal)
	if !ok {
		return
	}
	owner := ""
	if full.Share {
		owner = caller
	}
	forecast, _ := s.view.Load().room.LoadOrStore(owner, sync.OnceValue(func() time.Duration {
		waits, err := query(ctx, s, pgx.RowTo[int64], roomSQL, owner)
		if err != nil || len(waits) == 0 {
			return 0
		}
		return time.Duration(waits[0])
	}))
	full.RetryAfter = forecast.(func() time.Duration)()
}
