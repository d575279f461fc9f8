package postgres

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/protocol"
)

// roomSQL samples the records whose caller begins with $1, as a peer's steps do:
// the one that expires first, and a few that are running.
const roomSQL = `
(select id, caller, record from wilco.records where expires is not null and starts_with(caller, $1) order by expires limit 1)
union all (select id, caller, record from wilco.records where state = 1 and starts_with(caller, $1) limit 16)`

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
	forecast, _ := s.view.Load().room.LoadOrStore(owner, sync.OnceValue(func() time.Duration { return s.untilRoom(ctx, owner) }))
	full.RetryAfter = forecast.(func() time.Duration)()
}

// untilRoom is zero if there is no telling.
func (s *store) untilRoom(ctx context.Context, owner string) (wait time.Duration) {
	sample, err := query(ctx, s, scanRecord, roomSQL, owner)
	if err != nil {
		return 0
	}
	for _, r := range sample {
		switch {
		case r.Kind != protocol.KindKey && (r.State == dedup.Running || r.State == dedup.Done):
			return 0 // a FORGET may remove it at any moment
		case r.CanExpire():
			wait = max(time.Duration(r.Expires-s.view.Load().now()), retryInterval)
		}
	}
	return wait
}
