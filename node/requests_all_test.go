package node_test

import (
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/node"
)

func TestAllRequestsYieldsEachOnceWithFailuresFirst(t *testing.T) {
	withPair(t, echo, func(t *testing.T, p *pair) {
		p.b.Crash()
		unlisted := map[node.ID]bool{}
		for range 1100 { // more than a page
			unlisted[p.send(t, "")] = true
		}
		failed := must(p.a.Node().Send(t.Context(), "b", "other", nil, node.SendTimeout(time.Second)))
		unlisted[failed] = true
		time.Sleep(3 * time.Second)
		for s, err := range p.a.Node().AllRequests(t.Context()) {
			if err != nil || !unlisted[s.ID] || unlisted[failed] && s.ID != failed {
				t.Fatalf("with %d left, the list has %+v, %v", len(unlisted), s, err)
			}
			delete(unlisted, s.ID)
		}
		if len(unlisted) > 0 {
			t.Errorf("%d sends were not listed", len(unlisted))
		}
		for _, limit := range []int{1, 1050} {
			if list := must(p.a.Node().Requests(t.Context(), limit)); len(list) != limit || list[0].ID != failed {
				t.Errorf("with a limit of %d, the list has %d and begins with %+v", limit, len(list), list[0])
			}
		}
	})
}
