package transport

import (
	"net/netip"
	"slices"
	"sync"
)

// roam watches this machine's addresses, which were ips. When they change it
// drops the links that did not survive, and tells its peers where it is now.
func (h *Host) roam(ips []netip.Addr) {
	for sleep(h.ctx, roamInterval) {
		now := h.localIPs()
		if slices.Equal(now, ips) {
			continue
		}
		ips = now
		h.config.Logger.Debug("this machine's addresses have changed", "addrs", ips)
		h.Announce()
		if h.lan != nil {
			h.lan.restart()
		}
		h.verifyAll()
		h.Reconnect()
	}
}

// localIPs are sorted, and none if they cannot be listed.
func (h *Host) localIPs() []netip.Addr {
	ips, _ := h.config.Network.LocalIPs()
	ips = slices.DeleteFunc(ips, netip.Addr.IsLinkLocalUnicast)
	slices.SortFunc(ips, netip.Addr.Compare)
	return ips
}

// verifyAll returns when every link has answered or been closed as dead. The peer
// of a dead link is dialled at once, without waiting for those on slower paths.
func (h *Host) verifyAll() {
	var pings sync.WaitGroup
	for _, l := range h.Links() {
		pings.Go(func() {
			if !l.verify(h.ctx) {
				h.Reconnect()
			}
		})
	}
	pings.Wait()
}
