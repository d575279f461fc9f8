package peers

import (
	"fmt"
	"strings"

	"github.com/wilco-p2p/wilco/node/internal/saved"
	"github.com/wilco-p2p/wilco/transport"
)

// Target is a peer as someone named it.
type Target struct {
	transport.Address
	// ID and Text are the text of its peer ID and of its Address.
	ID, Text string
	// Name is as the directory has it, or empty for an ID or an address.
	Name string
}

// Resolve reads a name, an address or a peer ID. A group's name is an error that says so.
// The peer counts as known from then on.
func (d *Directory) Resolve(peer string) (Target, error) {
	r := d.roster.Load()
	addr, err := r.address(peer)
	if err != nil {
		return Target{}, err
	}
	d.recent.Add(addr.Peer, struct{}{})
	name, _ := Lookup(r.names, peer)
	return Target{addr, addr.Peer.String(), addr.String(), name}, nil
}

// Lookup finds a name as someone typed it: with stray spaces, or in capitals.
func Lookup[V any](names map[string]V, typed string) (name string, ok bool) {
	typed = strings.TrimSpace(typed)
	for _, name := range []string{typed, strings.ToLower(typed)} {
		if _, ok := names[name]; ok {
			return name, true
		}
	}
	return "", false
}

// Parse reads one peer: one of names, an address or a peer ID.
func Parse(peer string, names map[string]transport.Address, groups map[string][]string) (transport.Address, error) {
	if name, ok := Lookup(names, peer); ok {
		return names[name], nil
	}
	addr, err := transport.ParseAddress(peer)
	switch group, isGroup := Lookup(groups, peer); {
	case err == nil:
	case isGroup:
		err = fmt.Errorf("%q is a group, and this takes one peer; name a member: %s", group, strings.Join(groups[group], ", "))
	case !strings.ContainsAny(peer, "@/"):
		err = fmt.Errorf("%q is neither a saved name nor a peer ID; a peer may also be ID@host:port", peer)
	}
	return addr, err
}

// Version differs after any change. Until then, what Resolve returned may be reused.
func (d *Directory) Version() uint64 { return d.roster.Load().version }

// Expand is the peers that a list of peers and groups stands for.
func (d *Directory) Expand(names []string) (all []transport.PeerID, _ error) {
	for _, name := range names {
		ids, err := d.roster.Load().expand(name)
		if err != nil {
			return nil, err
		}
		all = append(all, ids...)
	}
	return all, nil
}

// Names are the names of peers, by the text of their IDs.
func (d *Directory) Names() map[string]string {
	byID := map[string]string{}
	for id, name := range d.roster.Load().nameOf {
		byID[id.String()] = name
	}
	return byID
}

// freeName is text as a name, unless that stands for anything but the saved peer id.
func (r *roster) freeName(text string, id transport.PeerID) (string, error) {
	name, err := saved.Name(text)
	if err != nil {
		return "", err
	}
	if hasFolded(r.givenNames, name) || hasFolded(r.groups, name) {
		return "", fmt.Errorf("the name %q is taken by the node's configuration; choose another", name)
	}
	if other, ok := r.names[name]; ok && other.Peer != id {
		return "", fmt.Errorf("the name %q is taken by %s; choose another, or remove that peer", name, other.Peer)
	}
	return name, nil
}

func hasFolded[V any](byName map[string]V, name string) bool {
	for key := range byName {
		if strings.EqualFold(key, name) {
			return true
		}
	}
	return false
}

// nameFor is the name that id is saved under, or else the first free one of
// wanted, which may be empty, and the peer's suggestion with the end of its ID.
func (r *roster) nameFor(id transport.PeerID, wanted, suggested string) string {
	text := id.String()
	tagged := saved.Suggestion(suggested) + "-" + text[len(text)-6:]
	candidates := []string{r.saved.Peers[id].Name, wanted, tagged}
	for i := 2; ; i++ { // Only so many names are taken.
		for _, candidate := range candidates {
			if name, err := r.freeName(candidate, id); err == nil {
				return name
			}
		}
		candidates = []string{fmt.Sprintf("%s-%d", tagged, i)}
	}
}
