package transport

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/wilco-p2p/wilco/internal/file"
)

const bookVersion = 1

// book remembers where serving peers were last seen. It is full at maxBookPeers,
// and then forgets the one seen longest ago.
type book struct {
	path    string        // empty if it is not to be written
	changed chan struct{} // wakes keep

	mu    sync.Mutex
	peers map[PeerID]sighting
	dirty bool
}

type sighting struct {
	at   []endpoint // the likeliest first; never changed in place
	seen time.Time
}

type bookFile struct {
	Version int                  `json:"version"`
	Peers   map[string]bookEntry `json:"peers"`
}

type bookEntry struct {
	Addrs []string  `json:"addrs"`
	Seen  time.Time `json:"seen"`
}

func openBook(path string, readOnly bool) (*book, error) {
	b := &book{changed: make(chan struct{}, 1), peers: map[PeerID]sighting{}}
	if path == "" {
		return b, nil
	}
	text, err := file.ReadText(path, maxBookFile)
	if err == nil {
		err = b.unmarshal(text)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("address book %s: %w; without this file the node learns its peers' addresses again", path, err)
	}
	if !readOnly {
		b.path = path
	}
	return b, nil
}

func (b *book) lookup(id PeerID) []endpoint {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.peers[id].at
}

// learn puts endpoints ahead of those that were known.
func (b *book) learn(id PeerID, endpoints []endpoint, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	old := b.peers[id]
	s := sighting{distinct(slices.Concat(endpoints, old.at)), now.UTC().Truncate(bookSeenStep)}
	if len(s.at) == 0 || slices.Equal(s.at, old.at) && s.seen.Equal(old.seen) {
		return
	}
	if old.at == nil && len(b.peers) >= maxBookPeers {
		delete(b.peers, slices.MaxFunc(slices.Collect(maps.Keys(b.peers)), b.byRecency))
	}
	b.peers[id], b.dirty = s, true
	signal(b.changed)
}

// distinct returns the first maxBookAddrs different endpoints.
func distinct(endpoints []endpoint) []endpoint {
	var kept []endpoint
	for _, e := range endpoints {
		if len(kept) < maxBookAddrs && !slices.Contains(kept, e) {
			kept = append(kept, e)
		}
	}
	return kept
}

// seenSince lists peers, the most recently seen first.
func (b *book) seenSince(t time.Time) []PeerID {
	b.mu.Lock()
	defer b.mu.Unlock()
	ids := slices.SortedFunc(maps.Keys(b.peers), b.byRecency)
	return slices.DeleteFunc(ids, func(id PeerID) bool { return b.peers[id].seen.Before(t) })
}

func (b *book) byRecency(x, y PeerID) int {
	return cmp.Or(b.peers[y].seen.Compare(b.peers[x].seen), cmp.Compare(x, y))
}

// keep saves each change at once, and a burst of them together.
func (b *book) keep(ctx context.Context, logger *slog.Logger) {
	for {
		select {
		case <-b.changed:
		case <-ctx.Done():
			return
		}
		if err := b.save(); err != nil {
			logger.Warn("addresses will be forgotten at a restart", "error", err)
		}
		sleep(ctx, bookSpacing)
	}
}

// save is never called concurrently: by keep, and by Close after keep has ended.
func (b *book) save() error {
	b.mu.Lock()
	if !b.dirty || b.path == "" {
		b.mu.Unlock()
		return nil
	}
	peers := maps.Clone(b.peers)
	b.dirty = false
	b.mu.Unlock()
	text, err := marshalBook(peers)
	if err == nil {
		err = file.WriteAtomic(b.path, text, os.Rename)
	}
	if err != nil {
		b.mu.Lock()
		b.dirty = true
		b.mu.Unlock()
		return fmt.Errorf("cannot save the address book %s: %w", b.path, err)
	}
	return nil
}

func marshalBook(peers map[PeerID]sighting) ([]byte, error) {
	stored := bookFile{Version: bookVersion, Peers: map[string]bookEntry{}}
	for id, s := range peers {
		stored.Peers[id.String()] = bookEntry{multiaddrs(s.at), s.seen}
	}
	return json.MarshalIndent(stored, "", "  ")
}

func (b *book) unmarshal(text []byte) error {
	var stored bookFile
	err := json.Unmarshal(text, &stored)
	switch {
	case stored.Version > bookVersion:
		return fmt.Errorf("its format is version %d, and this program reads version %d", stored.Version, bookVersion)
	case err != nil:
		return fmt.Errorf("it is damaged: %w", err)
	case stored.Version != bookVersion:
		return errors.New("it is damaged: it has no version")
	case len(stored.Peers) > maxBookPeers:
		return fmt.Errorf("it has %d peers, and the limit is %d", len(stored.Peers), maxBookPeers)
	}
	for name, entry := range stored.Peers {
		id, err := ParsePeerID(name)
		if err != nil {
			return fmt.Errorf("it is damaged: %w", err)
		}
		b.peers[id] = sighting{distinct(parseEndpoints(entry.Addrs)), entry.Seen}
	}
	return nil
}
