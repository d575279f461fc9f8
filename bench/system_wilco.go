package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/wilco-p2p/wilco/node"
)

func serveWilco(ctx context.Context, s setup, ready func(string)) error {
	return serveOps(ctx, s, basicOps(), ready)
}

func basicOps() map[string]node.Handler {
	return map[string]node.Handler{
		"echo": func(_ context.Context, req *node.Request) ([]byte, error) { return req.Body, nil },
		"stream": func(_ context.Context, req *node.Request) ([]byte, error) {
			return nil, sendChunks(req.Body, req.Send)
		},
		"sleep": func(ctx context.Context, req *node.Request) ([]byte, error) {
			d, err := time.ParseDuration(string(req.Body))
			sleep(ctx, d)
			return req.Body, err
		},
	}
}

// serveOps uses the public API, and default settings.
func serveOps(ctx context.Context, s setup, ops map[string]node.Handler, ready func(string)) error {
	cfg := node.Config{Listen: []string{s.listenAddr()}, Allow: s.Callers}
	if s.System == wilcoDisk {
		cfg.Dir = s.Dir
	}
	return serveNode(ctx, cfg, ops, ready)
}

func serveNode(ctx context.Context, cfg node.Config, ops map[string]node.Handler, ready func(string)) error {
	n, err := node.New(cfg)
	if err != nil {
		return err
	}
	defer n.Close()
	for op, h := range ops {
		n.Handle(op, h)
	}
	if err := n.Start(ctx); err != nil {
		return err
	}
	ready(n.Addrs()[0])
	<-ctx.Done()
	return nil
}

func streamRequest(count, size int) []byte { return fmt.Appendf(nil, "%d %d", count, size) }

// sendChunks answers a streamRequest. send must not keep the chunk.
func sendChunks(request []byte, send func([]byte) error) error {
	var count, size int
	_, err := fmt.Sscan(string(request), &count, &size)
	chunk := pattern(size)
	for i := 0; i < count && err == nil; i++ {
		binary.BigEndian.PutUint64(chunk, uint64(i))
		err = send(chunk)
	}
	return err
}

type wilcoCaller struct {
	*node.Node
	peer string
}

func dialWilco(ctx context.Context, s setup) (caller, error) {
	return newWilcoCaller(ctx, s, node.Config{Dir: s.CallerDir, CallOnly: true})
}

func newWilcoCaller(ctx context.Context, s setup, cfg node.Config) (wilcoCaller, error) {
	n, err := node.New(cfg)
	if err != nil {
		return wilcoCaller{}, err
	}
	c := wilcoCaller{n, s.Addr}
	if s.System == wilcoTCP {
		id, at, err := splitAddr(s.Addr)
		if err != nil {
			return c, err
		}
		c.peer = fmt.Sprintf("/ip4/%v/tcp/%d/p2p/%s", at.Addr(), at.Port(), id)
	}
	return c, n.Start(ctx)
}

func splitAddr(addr string) (id string, at netip.AddrPort, err error) {
	id, hostPort, _ := strings.Cut(addr, "@")
	at, err = netip.ParseAddrPort(hostPort)
	return id, at, err
}

func (c wilcoCaller) echo(ctx context.Context, body []byte) ([]byte, error) {
	return c.Call(ctx, c.peer, "echo", body)
}

func (c wilcoCaller) stream(ctx context.Context, count, size int, each func([]byte)) error {
	for chunk, err := range c.Stream(ctx, c.peer, "stream", streamRequest(count, size)) {
		if err != nil {
			return err
		}
		each(chunk)
	}
	return nil
}
