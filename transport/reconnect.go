package transport

import (
	"time"

	"golang.org/x/sync/errgroup"
)

// Reconnect dials, in the background, the trusted peers that served us or
// called us lately. Their waiting calls resume, and they learn where we are now.
func (h *Host) Reconnect() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed || !h.reconnecting.CompareAndSwap(false, true) {
		return
	}
	h.tasks.Go(func() {
		defer h.reconnecting.Store(false)
		missing := h.book.seenSince(time.Now().Add(-reconnectWindow))
		for round := range reconnectRounds {
			missing = h.linkAll(missing)
			if len(missing) == 0 || round == reconnectRounds-1 || !sleep(h.ctx, reconnectPause<<round) {
				return
			}
		}
	})
}

// linkAll links to those of ids that are trusted, and returns the ones it missed.
func (h *Host) linkAll(ids []PeerID) []PeerID {
	missed := make([]PeerID, len(ids))
	var workers errgroup.Group
	workers.SetLimit(reconnectWorkers)
	for i, id := range ids {
		workers.Go(func() error {
			if h.config.Handler.Trusted(id) {
				if _, err := h.Link(h.ctx, Address{Peer: id}); err != nil {
					missed[i] = id
				}
			}
			return nil
		})
	}
	_ = workers.Wait()
	return without(missed, "")
}
