// Package peers is who is who, and who may call what: the names and grants that the
// program gives, the peers that are saved in the node's directory, and pairing.
//
// Readers take an immutable roster, and no lock. A writer takes the node's directory
// first, if it saves, and then Directory.mu. Config.OnChange is called after that is
// released.
package peers

import (
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/home"
	"github.com/wilco-p2p/wilco/node/internal/saved"
	"github.com/wilco-p2p/wilco/transport"
)

// Recent bounds what a node remembers of the peers that it has called.
const Recent = 8192

// Config is what a Directory needs of its node.
type Config struct {
	// Names give addresses names, and Groups give names to several peers.
	Names  map[string]string
	Groups map[string][]string
	// Allow may call all operations, and those in Grants particular ones.
	Allow  []string
	Grants map[string][]string

	Self    transport.PeerID
	Home    *home.Dir
	Runtime *core.Runtime
	// Ops lists the operations of the program's own that the node serves now.
	Ops func() []string
	// OnChange is called after each change, so that the node can act on it.
	OnChange func()
}

// Directory is a node's peers. Its methods are safe for concurrent use.
type Directory struct {
	cfg Config
	// recent are the peers that were lately resolved.
	recent *lru.Cache[transport.PeerID, struct{}]
	// joinRates limit each peer's attempts to redeem a ticket.
	joinRates *lru.Cache[transport.PeerID, *rate.Limiter]

	mu     sync.Mutex // orders writers of roster
	roster atomic.Pointer[roster]
}

// Open reads the saved peers, and adds the configured ones.
func Open(cfg Config) (*Directory, error) {
	d := &Directory{cfg: cfg}
	d.recent, _ = lru.New[transport.PeerID, struct{}](Recent) // fails only for a size below 1
	d.joinRates, _ = lru.New[transport.PeerID, *rate.Limiter](maxJoiners)
	d.roster.Store(new(roster))
	return d, d.publish(cfg.Home.File(home.PeersFile), func(r *roster) error { return r.configure(&cfg) })
}

// GrantOf is what peer may call.
func (d *Directory) GrantOf(peer transport.PeerID) Grant { return d.roster.Load().grants[peer] }

// MayCall is true of anyone for core.OpJoin, whose requests show a ticket instead.
func (d *Directory) MayCall(peer transport.PeerID, op string) bool {
	return op == core.OpJoin || d.GrantOf(peer).Covers(op)
}

// Known reports whether peer is granted, named or lately called.
func (d *Directory) Known(peer transport.PeerID) bool {
	r := d.roster.Load()
	return len(r.grants[peer]) > 0 || r.nameOf[peer] != "" || d.recent.Contains(peer)
}

// publish applies edit to a copy of the roster, and publishes it. With a path it
// begins from the saved peers there, and publishes nothing that it cannot save.
func (d *Directory) publish(path string, edit func(*roster) error) (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	next := d.roster.Load().clone()
	if path != "" {
		next.saved, err = saved.Load(path)
		if err != nil {
			return err
		}
		next.merge()
	}
	before := next.saved.Clone()
	if err := edit(next); err != nil {
		return err
	}
	if path != "" && !reflect.DeepEqual(before, next.saved) {
		if err := next.saved.Save(path); err != nil {
			return err
		}
	}
	next.merge()
	d.roster.Store(next)
	return nil
}

// change is publish, followed by the node's reaction.
func (d *Directory) change(path string, edit func(*roster) error) error {
	err := d.publish(path, edit)
	if err == nil {
		d.cfg.OnChange()
	}
	return err
}

// save is change for an edit of what is saved. Only the holder of the node's
// directory writes there, so a node that serves never misses a change.
func (d *Directory) save(edit func(*roster) error) error {
	life, dir := d.cfg.Runtime.Life, d.cfg.Home
	if life.Err() != nil {
		return core.ErrNodeClosed
	}
	return dir.Use(life, func() error { return d.change(dir.File(home.PeersFile), edit) })
}

func (d *Directory) now() time.Time { return d.cfg.Runtime.Wall(time.Now()) }
