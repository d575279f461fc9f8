package outbox_test

import (
	"slices"
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/outbox"
	"github.com/wilco-p2p/wilco/protocol"
)

func (r *rig) unfinished(page int) (all []outbox.Entry, err error) {
	for cursor := new(outbox.Cursor); !cursor.Done() && err == nil; {
		var entries []outbox.Entry
		if entries, err = r.Unfinished(r.t.Context(), cursor, page); len(entries) > page {
			r.t.Errorf("a page of %d has %d entries", page, len(entries))
		}
		all = append(all, entries...)
	}
	return all, err
}

func TestPagesListEachUnfinishedSendOnceWithFailuresFirst(t *testing.T) {
	withStore(t, func(t *testing.T, r *rig) {
		var failed, underWay []protocol.ID
		for i := range 20 {
			id := r.add(lane, "").ID
			time.Sleep(time.Second)
			switch i % 4 {
			case 0:
				underWay = append(underWay, id)
			case 1:
				r.change(id, func(e *outbox.Entry, now time.Time) { e.Succeed(now, nil, nil) })
			default: // One that is open is in both indexes.
				r.change(id, func(e *outbox.Entry, now time.Time) { e.Open = i%4 == 2; e.Abandon(now, protocol.Deadline, "") })
				failed = append(failed, id)
			}
		}
		for _, page := range []int{1, 3, 10, 100} {
			entries, err := r.unfinished(page)
			same := func(e outbox.Entry, id protocol.ID) bool { return e.ID == id }
			if err != nil || !slices.EqualFunc(entries, slices.Concat(failed, underWay), same) {
				t.Errorf("pages of %d list %d entries, or others than expected (%v)", page, len(entries), err)
			}
		}
	})
}
