package peers

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/node/internal/home"
	"github.com/wilco-p2p/wilco/node/internal/saved"
	"github.com/wilco-p2p/wilco/transport"
)

// Entry is what the directory knows of one peer.
type Entry struct {
	ID, Name, Address string
	// Grants are what it may call now, and Configured what the program gave it.
	Grants, Configured []string
	Saved              bool
}

// List is the peers that have a name or a grant, by name.
func (d *Directory) List() []Entry {
	r := d.roster.Load()
	ids := slices.Concat(slices.Collect(maps.Keys(r.nameOf)), slices.Collect(maps.Keys(r.grants)), slices.Collect(maps.Keys(r.given)))
	slices.Sort(ids)
	var list []Entry
	for _, id := range slices.Compact(ids) {
		list = append(list, r.describe(id))
	}
	slices.SortStableFunc(list, func(a, b Entry) int { return cmp.Compare(a.Name, b.Name) })
	return list
}

// Describe tells of one peer, which the directory need not know.
func (d *Directory) Describe(peer string) (Entry, error) {
	r := d.roster.Load()
	addr, err := r.address(peer)
	if err != nil {
		return Entry{}, core.Mistake(err)
	}
	return r.describe(addr.Peer), nil
}

func (r *roster) describe(id transport.PeerID) Entry {
	p := Entry{ID: id.String(), Name: r.nameOf[id], Grants: slices.Clone(r.grants[id]), Configured: slices.Clone(r.given[id])}
	addr, _ := r.address(cmp.Or(p.Name, p.ID)) // both are sound
	p.Address = addr.String()
	_, p.Saved = r.saved.Peers[id]
	return p
}

// SavedNames reads the names in a node's directory, with their addresses.
func SavedNames(dir string) (map[string]string, error) {
	file, err := saved.Load(filepath.Join(dir, home.PeersFile))
	names := map[string]string{}
	for _, p := range file.Peers {
		if p.Name != "" {
			names[p.Name] = p.Address.String()
		}
	}
	return names, err
}
