package gateway

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/wilco-p2p/wilco/node"
)

const defaultPingTimeout = time.Minute

// Pong is a peer's answer to a ping; see node.Pong.
type Pong struct {
	Peer     string `json:"peer"`
	RTT      Millis `json:"rtt_ms"`
	Addr     string `json:"addr"`
	Relayed  bool   `json:"relayed"`
	Trusted  bool   `json:"trusted"`
	Draining bool   `json:"draining"`
	Ops      []Op   `json:"ops"`
}

// Op is an operation that this node may call.
type Op struct {
	Name       string `json:"name"`
	Timeout    Millis `json:"timeout_ms"`
	Idempotent bool   `json:"idempotent"`
}

func (g *Gateway) ping(w http.ResponseWriter, r *http.Request) error {
	timeout, err := timeoutOf(r)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(r.Context(), cmp.Or(timeout, defaultPingTimeout))
	defer cancel()
	p, err := g.node.Ping(ctx, r.PathValue("peer"))
	if err != nil {
		return err
	}
	pong := Pong{Peer: p.Peer, RTT: ToMillis(p.RTT), Addr: p.Addr, Relayed: p.Relayed, Trusted: p.Trusted, Draining: p.Draining, Ops: []Op{}}
	for _, op := range p.Ops {
		pong.Ops = append(pong.Ops, Op{op.Name, ToMillis(op.Timeout), op.Idempotent})
	}
	return writeJSON(w, pong)
}

// Ping measures one round trip to peer. A timeout of zero is a minute.
func (c *Client) Ping(ctx context.Context, peer string, timeout time.Duration) (pong Pong, err error) {
	if peer == "" {
		return pong, refused(node.ErrBadRequest, noPeer)
	}
	res, err := c.do(ctx, http.MethodGet, pathOf("ping", peer), (&Request{Timeout: timeout}).header(), nil)
	if err != nil {
		return pong, err
	}
	defer res.Body.Close()
	err = readJSON(res, &pong)
	return pong, err
}
