package peers

import (
	"fmt"

	"github.com/wilco-p2p/wilco/node/internal/core"
	"github.com/wilco-p2p/wilco/transport"
)

// Allow lets a peer or a group call ops, or all operations, until the node closes.
func (d *Directory) Allow(peer string, ops []string) error {
	return d.change("", func(r *roster) error { return r.allow(peer, ops) })
}

// Grant is Allow for one peer, and is saved.
func (d *Directory) Grant(peer string, ops []string) error {
	more, err := d.checkGrant(ops)
	if err != nil {
		return core.Mistake(err)
	}
	return d.edit(peer, func(r *roster, addr transport.Address) error {
		r.save("", addr, more)
		return nil
	})
}

// Revoke takes ops from peer, or all its grants if none is named.
func (d *Directory) Revoke(peer string, ops []string) error {
	if _, err := d.checkGrant(ops); err != nil {
		return core.Mistake(err)
	}
	return d.edit(peer, func(r *roster, addr transport.Address) error {
		if err := r.revoke(addr.Peer, ops); err != nil {
			return fmt.Errorf("%s: %w", peer, err)
		}
		return nil
	})
}

// Add saves peer under a name, which must not be another's.
func (d *Directory) Add(name, peer string) error {
	return d.edit(peer, func(r *roster, addr transport.Address) error {
		name, err := r.freeName(name, addr.Peer)
		r.save(name, addr, nil)
		return err
	})
}

// Remove forgets a saved peer, and revokes all its grants.
func (d *Directory) Remove(peer string) error {
	return d.edit(peer, func(r *roster, addr transport.Address) error {
		delete(r.saved.Peers, addr.Peer)
		return r.revoke(addr.Peer, nil)
	})
}

func (d *Directory) edit(peer string, edit func(*roster, transport.Address) error) error {
	return d.save(func(r *roster) error {
		addr, err := r.address(peer)
		if err == nil {
			err = edit(r, addr)
		}
		return core.Mistake(err)
	})
}
