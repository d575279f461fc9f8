package links

import (
	"context"

	"github.com/wilco-p2p/wilco/node/internal/caller"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

// Drain tells every peer that the node starts nothing new, and refuses what is queued.
func (l *Links) Drain() {
	l.startMu.Lock()
	first := l.Runtime.Drain()
	l.startMu.Unlock()
	if !first {
		return
	}
	for _, link := range l.Open() {
		link.Post(&protocol.GoAway{Code: protocol.Draining})
	}
	l.Receiver.Drain()
}

// FinishWork waits until nothing is active, and for large bodies that a link has
// taken but not yet carried, for as long as their peers live.
func (l *Links) FinishWork(ctx context.Context) bool {
	probed := map[*transport.Link]bool{}
	defer func() {
		for link := range probed {
			link.Release()
		}
	}()
	return l.Runtime.WaitWhile(ctx, func() bool {
		busy := l.Runtime.Active.Load() > 0
		for _, link := range l.Open() {
			if !link.Uploading() {
				continue
			}
			busy = true
			if !probed[link] {
				probed[link] = true
				link.Hold()
			}
		}
		return busy
	})
}

// Close sends the FORGETs that are still owed, and closes the transport.
func (l *Links) Close() error {
	host := l.host.Load()
	if host == nil {
		return nil
	}
	for _, link := range host.Links() {
		caller.FlushForgets(link)
	}
	return host.Close()
}
