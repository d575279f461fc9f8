package node

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wilco-p2p/wilco/node/internal/saved"
	"github.com/wilco-p2p/wilco/transport"
)

// Allow lets peer call ops, or all operations if none is named, until the node
// closes. Grant does so for good.
func (n *Node) Allow(peer string, ops ...string) error {
	return n.changePeers("", func(r *roster) error { return r.allow(peer, ops) })
}

// Grant is Allow, saved in the node's directory.
func (n *Node) Grant(peer string, ops ...string) error {
	more, err := n.checkGrant(ops)
	if err != nil {
		return mistake(err)
	}
	return n.editPeer(peer, func(r *roster, addr transport.Address) error {
		r.save("", addr, more)
		return nil
	})
}

// Revoke takes ops from peer, or all its grants if none is named. It acts on
// open links, and cancels what the peer has running and may no longer call.
// What Config gave comes back at the next start: see Peer.Configured.
func (n *Node) Revoke(peer string, ops ...string) error {
	if _, err := n.checkGrant(ops); err != nil {
		return mistake(err)
	}
	return n.editPeer(peer, func(r *roster, addr transport.Address) error {
		if err := r.revoke(addr.Peer, ops); err != nil {
			return fmt.Errorf("%s: %w", peer, err)
		}
		return nil
	})
}

// AddPeer saves peer under a name, and grants nothing. A peer that is already
// saved gets the new name and address. Another peer's name is refused.
func (n *Node) AddPeer(name, peer string) error {
	return n.editPeer(peer, func(r *roster, addr transport.Address) error {
		name, err := n.freeName(r, name, addr.Peer)
		r.save(name, addr, nil)
		return err
	})
}

// RemovePeer forgets a saved peer, and revokes all its grants.
func (n *Node) RemovePeer(peer string) error {
	return n.editPeer(peer, func(r *roster, addr transport.Address) error {
		delete(r.saved.Peers, addr.Peer)
		return r.revoke(addr.Peer, nil)
	})
}

// SavedNames reads the names in a node's directory, with their addresses.
func SavedNames(dir string) (map[string]string, error) {
	file, err := saved.Load(filepath.Join(dir, peersFile))
	names := map[string]string{}
	for _, p := range file.Peers {
		if p.Name != "" {
			names[p.Name] = p.Address.String()
		}
	}
	return names, err
}

func (n *Node) editPeer(peer string, edit func(*roster, transport.Address) error) error {
	return n.savePeers(func(r *roster) error {
		addr, err := r.address(peer)
		if err == nil {
			err = edit(r, addr)
		}
		return mistake(err)
	})
}

// checkGrant catches a likely slip for OpInspect.
func (n *Node) checkGrant(ops []string) (grant, error) {
	const slip = "inspect"
	if slices.Contains(ops, slip) && n.ops.find(slip) == nil {
		return nil, errors.New(`no operation "inspect" is being served; the grant that shows this node's statistics is ` + OpInspect)
	}
	return grantOf(ops)
}

// freeName is text as a name, unless that stands for anything but the saved peer id.
func (n *Node) freeName(r *roster, text string, id transport.PeerID) (string, error) {
	name, err := saved.Name(text)
	if err != nil {
		return "", err
	}
	if hasFolded(r.givenNames, name) || hasFolded(n.groups, name) {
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
func (n *Node) nameFor(r *roster, id transport.PeerID, wanted, suggested string) string {
	text := id.String()
	tagged := saved.Suggestion(suggested) + "-" + text[len(text)-6:]
	candidates := []string{r.saved.Peers[id].Name, wanted, tagged}
	for i := 2; ; i++ { // Only so many names are taken.
		for _, candidate := range candidates {
			if name, err := n.freeName(r, candidate, id); err == nil {
				return name
			}
		}
		candidates = []string{fmt.Sprintf("%s-%d", tagged, i)}
	}
}

// mistake is err, if there is one, as the fault of whoever asked.
func mistake(err error) error {
	if err == nil {
		return nil
	}
	return &Error{Code: ErrBadRequest, Ran: RanNo, Message: err.Error()}
}
