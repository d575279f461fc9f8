package transport

import (
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// history is what a host has learned about the paths to its peers. It outlasts
// their links, so that the next dial and the next link allow for a slow peer.
type history struct {
	mu    sync.Mutex
	peers *simplelru.LRU[PeerID, pathRecord]
}

type pathRecord struct {
	dialTime time.Duration // how long it took to reach and authenticate the peer
	verdict  silence       // the last link that was closed as dead
	raised   *raisedLimit  // nil unless a verdict has proved false
}

// silence describes a link that was closed because nothing came over it.
type silence struct {
	instance uint64 // of the peer's process; zero if it gave none
	host     string
	began    time.Time
	limit    time.Duration
}

// raisedLimit is the silence that a process is allowed after a false verdict. It
// never changes.
type raisedLimit struct {
	instance uint64
	limit    time.Duration
	since    time.Time
}

// now is the limit, halved for every raisedHalfLife that has passed.
func (r *raisedLimit) now() time.Duration {
	if r == nil {
		return 0
	}
	return r.limit >> (time.Since(r.since) / raisedHalfLife)
}

func newHistory() *history {
	peers, _ := simplelru.NewLRU[PeerID, pathRecord](maxBookPeers, nil) // The size is positive.
	return &history{peers: peers}
}

func (h *history) of(id PeerID) pathRecord {
	h.mu.Lock()
	defer h.mu.Unlock()
	r, _ := h.peers.Get(id)
	return r
}

func (h *history) update(id PeerID, change func(*pathRecord)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	r, _ := h.peers.Get(id)
	change(&r)
	h.peers.Add(id, r)
}

// dialled records how long a dial took to succeed.
func (h *history) dialled(id PeerID, took time.Duration) {
	h.update(id, func(r *pathRecord) { r.dialTime = took })
}

// expectDial records evidence that a dial will take at least this long.
func (h *history) expectDial(id PeerID, least time.Duration) {
	h.update(id, func(r *pathRecord) { r.dialTime = max(r.dialTime, least) })
}

// unlinked records the last round trip of a link. The dial that made it may have
// been slow only because the peer was then away or busy.
func (h *history) unlinked(id PeerID, rtt time.Duration) {
	if h.of(id).dialTime > dialTrips*rtt { // So a stranger's link adds no record.
		h.dialled(id, dialTrips*rtt)
	}
}

// fellSilent records a verdict, which the peer's next link may prove false.
func (h *history) fellSilent(id PeerID, s silence) {
	h.update(id, func(r *pathRecord) { r.verdict = s })
}

// relinked returns the raised limit for a new link, if any. If the very process that
// was given up for dead is back at the same host, so soon that a longer limit would
// have kept its link, the verdict was false and the limit doubles. A process that
// has moved really was gone, and one that has restarted inherits nothing.
func (h *history) relinked(id PeerID, instance uint64, host string) *raisedLimit {
	h.mu.Lock()
	defer h.mu.Unlock()
	r, _ := h.peers.Get(id)
	if v := r.verdict; instance != 0 && v.instance == instance {
		if v.host == host && time.Since(v.began) < maxDeadAfter {
			r.raised = &raisedLimit{instance, min(2*v.limit, maxDeadAfter), time.Now()}
		}
		r.verdict = silence{}
		h.peers.Add(id, r)
	}
	if r.raised == nil || r.raised.instance != instance {
		return nil
	}
	return r.raised
}

// dialLimit is how long callers wait for an address of the peer to answer.
func (h *Host) dialLimit(id PeerID) time.Duration {
	return max(h.config.DialTimeout, min(2*h.history.of(id).dialTime, handshakeTimeout))
}
