package mcp

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/wilco-p2p/wilco/node"
)

// probeTimeout is how long a client has to answer a probe.
const probeTimeout = 5 * time.Second

var errReclaimed = errors.New("the client did not answer when its user needed room for another session")

// reclaim ends those of a caller's sessions whose clients are gone. A client that
// is killed says nothing, and its session would hold a place for a whole lease.
// Other callers' sessions are left alone, since they may only be waiting for a link.
func (h *handler) reclaim(ctx context.Context, caller string) {
	var probing sync.WaitGroup
	for key, s := range h.sessionsOf(caller) {
		probing.Go(func() {
			if s.abandoned(ctx) {
				s.end(errReclaimed)
				h.leave(key)
			}
		})
	}
	probing.Wait()
}

// abandoned asks the client for a sign of life. One that does not know probes
// counts as gone when it has missed a renewal.
func (s *session) abandoned(ctx context.Context) bool {
	heard := s.heard.Load()
	if !s.answersProbes {
		return time.Since(heard.at) > s.lease/renewalsPerLease+probeTimeout
	}
	signal(s.probes)
	select {
	case <-heard.again:
	case <-ctx.Done():
	case <-s.ctx.Done():
		return true
	case <-time.After(probeTimeout):
		return true
	}
	return false
}

// contact is one sign of life from the client.
type contact struct {
	at time.Time
	// again is closed at the next contact.
	again chan struct{}
}

// sendProbes puts probes between the server's messages, until the session ends.
func (s *session) sendProbes(req *node.Request) {
	for {
		select {
		case <-s.probes:
			_ = s.write(req, fmt.Appendf(nil, probe, req.ID)) // no answer follows, which says the same
		case <-s.ctx.Done():
			return
		}
	}
}

// signal fills a channel that holds one, unless it is full.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
