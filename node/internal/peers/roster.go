package peers

import (
	"fmt"
	"maps"
	"slices"

	"github.com/wilco-p2p/wilco/node/internal/saved"
	"github.com/wilco-p2p/wilco/transport"
)

// roster joins what the program gave, by Config and Allow, with what is saved.
// Once published it is immutable: a change makes a new one.
type roster struct {
	version    uint64
	givenNames map[string]transport.Address
	groups     map[string][]string
	given      grants // will be given again at the next start
	standing   grants // given, and not revoked since
	saved      saved.File

	// merge derives the rest.
	names  map[string]transport.Address
	nameOf map[transport.PeerID]string // the first in order
	grants grants
}

func (r *roster) clone() *roster {
	next := *r
	next.version++
	next.given, next.standing, next.saved = r.given.clone(), r.standing.clone(), r.saved.Clone()
	return &next
}

// merge lets a given name hide a saved one. Grants add up.
func (r *roster) merge() {
	r.names, r.nameOf, r.grants = map[string]transport.Address{}, map[transport.PeerID]string{}, r.standing.clone()
	for id, p := range r.saved.Peers {
		if p.Name != "" {
			r.names[p.Name] = p.Address
		}
		r.grants[id] = r.grants[id].with(p.Grants)
	}
	maps.Copy(r.names, r.givenNames)
	for name, addr := range r.names {
		if first := r.nameOf[addr.Peer]; first == "" || name < first {
			r.nameOf[addr.Peer] = name
		}
	}
}

func (r *roster) configure(cfg *Config) error {
	r.givenNames, r.groups = map[string]transport.Address{}, cfg.Groups
	for name, text := range cfg.Names {
		addr, err := transport.ParseAddress(text)
		if err != nil {
			return fmt.Errorf("peer %q: %w", name, err)
		}
		r.givenNames[name] = addr
	}
	r.merge()
	for _, peer := range cfg.Allow {
		if err := r.allow(peer, nil); err != nil {
			return err
		}
	}
	for peer, ops := range cfg.Grants {
		if len(ops) == 0 {
			continue
		}
		if err := r.allow(peer, ops); err != nil {
			return err
		}
	}
	return nil
}

// address reads a name or an address. A bare ID is where it was saved.
func (r *roster) address(peer string) (transport.Address, error) {
	addr, err := Parse(peer, r.names, r.groups)
	if _, named := Lookup(r.names, peer); !named && len(addr.Addrs) == 0 {
		addr.Addrs = r.saved.Peers[addr.Peer].Address.Addrs
	}
	return addr, err
}

func (r *roster) allow(peer string, ops []string) error {
	ids, err := r.expand(peer)
	if err != nil {
		return err
	}
	more, err := grantOf(ops)
	for _, id := range ids {
		r.given[id], r.standing[id] = r.given[id].with(more), r.standing[id].with(more)
	}
	return err
}

// expand is the members of a group, or else the one peer.
func (r *roster) expand(name string) ([]transport.PeerID, error) {
	members := []string{name}
	if group, ok := Lookup(r.groups, name); ok {
		members = r.groups[group]
	}
	var ids []transport.PeerID
	for _, member := range members {
		addr, err := r.address(member)
		if err != nil {
			return nil, err
		}
		ids = append(ids, addr.Peer)
	}
	return ids, nil
}

// save adds a peer or updates it: its name and address if they are given, and its grants.
func (r *roster) save(name string, addr transport.Address, more Grant) {
	p := r.saved.Peers[addr.Peer]
	if name != "" {
		p.Name = name
	}
	if len(addr.Addrs) > 0 || p.Address.Peer == "" {
		p.Address = addr
	}
	p.Grants = more.with(p.Grants)
	r.saved.Peers[addr.Peer] = p
}

// revoke takes everything if ops is empty.
func (r *roster) revoke(id transport.PeerID, ops Grant) error {
	if len(ops) == 0 {
		ops = r.grants[id]
	}
	if i := slices.IndexFunc(ops, r.grants[id].without(ops).Covers); i >= 0 {
		return fmt.Errorf("it may call all operations, so %q cannot be revoked alone; revoke all, and allow the rest", ops[i])
	}
	r.standing[id] = r.standing[id].without(ops)
	if len(r.standing[id]) == 0 {
		delete(r.standing, id)
	}
	if p, ok := r.saved.Peers[id]; ok {
		p.Grants = Grant(p.Grants).without(ops)
		r.saved.Peers[id] = p
		if p.Name == "" && len(p.Grants)+len(p.Address.Addrs) == 0 {
			delete(r.saved.Peers, id)
		}
	}
	return nil
}
