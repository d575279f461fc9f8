package nodetest

import (
	"context"
	"sync"

	"github.com/wilco-p2p/wilco/dedup"
	"github.com/wilco-p2p/wilco/protocol"
)

// ShareLedger makes replicas of the hosts: the nodes that start there from now
// on use one ledger, which outlives them all, as one in a database does.
func (net *Network) ShareLedger(names ...string) {
	store := &sharedStore{Store: dedup.NewMemoryStore(), runs: make(map[dedup.Key]dedup.Stopper)}
	for _, name := range names {
		net.Host(name).shared = store
	}
}

type sharedStore struct {
	dedup.Store

	mu   sync.Mutex
	runs map[dedup.Key]dedup.Stopper
}

func (s *sharedStore) Update(ctx context.Context, c *dedup.Change, step *dedup.Step) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.Store.Update(ctx, c, step)
	switch {
	case err != nil || !step.Write:
	case step.After.State != dedup.Running:
		delete(s.runs, c.Key)
	case c.Run != nil:
		s.runs[c.Key] = c.Run
	}
	return err
}

func (s *sharedStore) Stop(_ context.Context, running *dedup.Record, reason string) error {
	s.mu.Lock()
	run := s.runs[running.Key]
	s.mu.Unlock()
	if run != nil {
		run.Stop(protocol.Faultf(protocol.Cancelled, protocol.RanYes, "%s", reason))
	}
	return nil
}

func (s *sharedStore) Close() error { return nil }
