package transport

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"
)

// startMaintenance starts the goroutines that keep the host reachable.
func (h *Host) startMaintenance() {
	h.tasks.Go(h.keepReconnecting)
	for _, a := range h.config.Connect {
		h.tasks.Go((&persistentPeer{host: h, to: a, role: "peer"}).run)
	}
	if h.behindRelays {
		for _, a := range h.config.Via {
			h.tasks.Go((&persistentPeer{host: h, to: a, role: "relay", renew: (*Link).reserve}).run)
		}
	}
	everywhere := slices.ContainsFunc(h.sockets.endpoints(), func(e endpoint) bool { return e.ip().IsUnspecified() })
	if everywhere || h.behindRelays || len(h.config.Connect) > 0 {
		ips := h.localIPs()
		h.tasks.Go(func() { h.roam(ips) })
	}
}

// keeps reports whether the host's configuration asks for a link to id.
func (h *Host) keeps(id PeerID) bool {
	return h.isVia(id) || slices.ContainsFunc(h.config.Connect, func(a Address) bool { return a.Peer == id })
}

// persistentPeer holds a link to one peer open, for as long as the host is.
type persistentPeer struct {
	host *Host
	to   Address
	role string // for the log
	// renew, if it is set, is done on each new link, and every reservationRenew.
	renew func(*Link) error

	lastLogged string // the last error that was logged, so that it is not repeated
}

func (k *persistentPeer) run() {
	ctx := k.host.ctx
	for pause := minRedialPause; ; pause = min(2*pause, maxRedialPause) {
		l, err := k.host.Link(ctx, k.to)
		if err == nil {
			begun := time.Now()
			if err = k.hold(ctx, l); time.Since(begun) > maxRedialPause {
				pause = minRedialPause
			}
			if errors.Is(err, errSuperseded) || l.Superseded() {
				continue
			}
		}
		if ctx.Err() != nil {
			return
		}
		if err.Error() != k.lastLogged {
			k.lastLogged = err.Error()
			k.host.config.Logger.Warn("out of touch with the "+k.role+"; trying again", k.role, k.to.Peer, "reason", err)
		}
		// The jitter keeps a restarted relay's peers from all dialling it at once.
		sleep(ctx, pause/2+rand.N(pause/2))
	}
}

// hold returns why l is no longer of use. Its pings find a dead link in seconds,
// keep a router's mapping open, and keep a peer that doesn't know us from hanging up.
func (k *persistentPeer) hold(ctx context.Context, l *Link) error {
	for renewed := (time.Time{}); ; {
		if time.Since(renewed) >= reservationRenew {
			if k.renew != nil {
				if err := k.renew(l); err != nil {
					return err
				}
			}
			if renewed.IsZero() {
				k.lastLogged = ""
				k.host.config.Logger.Info("connected to the "+k.role, k.role, l.peer, "addr", l.Addr())
			}
			renewed = time.Now()
		}
		select {
		case <-time.After(keepInterval):
		case <-l.Done():
		case <-ctx.Done():
		}
		if l.Superseded() {
			return errSuperseded
		}
		if _, err := l.Ping(ctx); err != nil {
			return err
		}
	}
}
