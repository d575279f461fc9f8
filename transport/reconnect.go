package transport

import (
	"time"

	"golang.org/x/sync/errgroup"
)

// Reconnect dials, in the background, the trusted peers that served us or
// called us lately. Their waiting calls resume, and they learn where we are now.
func (h *Host) Reconnect() { signal(h.reconnect) }

// keepReconnecting starts afresh at each Reconnect.
func (h *Host) keepReconnecting() {
	var missing []PeerID
	var again <-chan time.Time
	for round := 0; ; round++ {
		select {
		case <-h.reconnect:
			missing, round = h.book.seenSince(time.Now().Add(-reconnectWindow)), 0
		case <-again:
		case <-h.ctx.Done():
			return
		}
		if missing, again = h.linkAll(missing), nil; len(missing) > 0 && round < reconnectRounds-1 {
			again = time.After(reconnectPause << round)
		}
	}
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
