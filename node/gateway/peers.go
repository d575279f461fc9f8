package gateway

import (
	"context"
	"errors"
	"net/http"

	"github.com/wilco-p2p/wilco/node"
)

// maxSettings bounds the JSON body of a request that changes peers.
const maxSettings = 256 << 10

// Peer is one that the node has a name or a grant for; see node.Peer.
type Peer struct {
	ID         string   `json:"id"`
	Name       string   `json:"name,omitempty"`
	Address    string   `json:"address"`
	Grants     []string `json:"grants"`
	Configured []string `json:"configured"`
	Saved      bool     `json:"saved"`

	State   node.PeerState `json:"state,omitempty"`
	RTT     Millis         `json:"rtt_ms,omitempty"`
	Relayed bool           `json:"relayed"`
	Link    string         `json:"link,omitempty"`
	Problem string         `json:"problem,omitempty"`
}

func peerOf(p node.Peer) Peer {
	return Peer{
		ID: p.ID, Name: p.Name, Address: p.Address, Saved: p.Saved,
		Grants: append([]string{}, p.Grants...), Configured: append([]string{}, p.Configured...),
		State: p.State, RTT: ToMillis(p.RTT), Relayed: p.Relayed, Link: p.Link, Problem: p.Problem,
	}
}

type naming struct {
	Name string `json:"name"`
}

type granting struct {
	Ops []string `json:"ops"`
}

func (g *Gateway) peers(w http.ResponseWriter, r *http.Request) error {
	list := []Peer{}
	for _, p := range g.node.CheckPeers(r.Context()) {
		list = append(list, peerOf(p))
	}
	return writeJSON(w, list)
}

func (g *Gateway) addPeer(w http.ResponseWriter, r *http.Request) error {
	var body naming
	return g.changePeer(w, r, &body, func(peer string) error { return g.node.AddPeer(body.Name, peer) })
}

func (g *Gateway) removePeer(w http.ResponseWriter, r *http.Request) error {
	return g.changePeer(w, r, &struct{}{}, g.node.RemovePeer)
}

func (g *Gateway) allowPeer(w http.ResponseWriter, r *http.Request) error {
	var body granting
	return g.changePeer(w, r, &body, func(peer string) error { return g.node.Grant(peer, body.Ops...) })
}

func (g *Gateway) revokePeer(w http.ResponseWriter, r *http.Request) error {
	var body granting
	return g.changePeer(w, r, &body, func(peer string) error { return g.node.Revoke(peer, body.Ops...) })
}

// changePeer reads body, makes the change, and answers with the peer as it then is.
func (g *Gateway) changePeer(w http.ResponseWriter, r *http.Request, body any, change func(peer string) error) error {
	if err := decodeBody(w, r, maxSettings, body); err != nil {
		return err
	}
	p, err := g.node.Peer(r.PathValue("peer")) // while it still has its name
	if err == nil {
		err = change(r.PathValue("peer"))
	}
	if err == nil {
		p, err = g.node.Peer(p.ID)
	}
	if err != nil {
		return unsaved(err)
	}
	return writeJSON(w, peerOf(p))
}

// unsaved is the error of a change that the node's directory did not take.
func unsaved(err error) error {
	if _, ok := errors.AsType[*node.Error](err); ok {
		return err
	}
	return refused(node.ErrClosed, "%v", err)
}

// Peers pings the node's peers, and lists them.
func (c *Client) Peers(ctx context.Context) (list []Peer, err error) {
	err = c.exchange(ctx, http.MethodGet, pathOf("peers"), nil, &list)
	return list, err
}

// AddPeer saves peer under a name.
func (c *Client) AddPeer(ctx context.Context, name, peer string) (Peer, error) {
	return c.changePeer(ctx, http.MethodPut, naming{name}, peer)
}

// RemovePeer forgets a saved peer, and revokes its grants.
func (c *Client) RemovePeer(ctx context.Context, peer string) (Peer, error) {
	return c.changePeer(ctx, http.MethodDelete, nil, peer)
}

// Grant lets peer call ops, or all operations if none is named, and saves that.
func (c *Client) Grant(ctx context.Context, peer string, ops ...string) (Peer, error) {
	return c.changePeer(ctx, http.MethodPost, granting{ops}, peer, "allow")
}

// Revoke takes ops from peer, or all its grants if none is named.
func (c *Client) Revoke(ctx context.Context, peer string, ops ...string) (Peer, error) {
	return c.changePeer(ctx, http.MethodPost, granting{ops}, peer, "revoke")
}

func (c *Client) changePeer(ctx context.Context, method string, body any, peer string, verb ...string) (p Peer, err error) {
	if peer == "" {
		return p, refused(node.ErrBadRequest, noPeer)
	}
	err = c.exchange(ctx, method, pathOf(append([]string{"peers", peer}, verb...)...), body, &p)
	return p, err
}
