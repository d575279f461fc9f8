package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/bridge/web"
	"github.com/wilco-p2p/wilco/node/gateway"
)

func (a *app) forwardCommand() *cobra.Command {
	var f web.Forwarder
	var listen string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "forward PEER OP",
		Short: "Make a peer's HTTP service, or A2A agent, appear on a local port",
		Long: `Make an operation that a peer serves with --http appear on a local port. Each request
is a call: it reaches the service at most once, and its answer survives a cut link.
An Idempotency-Key header, or an A2A message's ID, is the call's key.

Whoever can reach the port calls as this node. Pages from other sites are refused,
unless --origin names them.`,
		Example:           "  wilco forward research agent --listen 127.0.0.1:8000\n  curl http://127.0.0.1:8000/.well-known/agent-card.json",
		Args:              arguments,
		ValidArgsFunction: a.completePeerOp,
		RunE: func(cmd *cobra.Command, args []string) error {
			f.Peer, f.Op, f.MaxBody = strings.TrimSpace(args[0]), args[1], a.maxBody()
			return a.forward(cmd.Context(), &f, strings.TrimSpace(listen), asJSON)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&listen, "listen", "127.0.0.1:0", "serve HTTP at `HOST:PORT`; with no HOST, on 127.0.0.1")
	flags.Var(words(&f.Hosts), "host", "a `NAME` by which clients address the port, beside localhost and IP addresses")
	flags.Var(each(func(text string) error {
		origin, err := web.ParseOrigin(text)
		f.Origins = append(f.Origins, origin)
		return err
	}), "origin", "admit the pages of a site or desktop app, by its `ORIGIN`, such as http://localhost:3000")
	flags.Var(duration{&f.Timeout}, "timeout", "the deadline of each request, streams included (default: the operation's own, if it has one)")
	flags.BoolVar(&f.NoMessageKeys, "no-message-keys", false, "do not make an A2A message's ID its key, for clients that reuse IDs")
	flags.BoolVar(&asJSON, "json", false, "print the URL as JSON")
	return cmd
}

func (a *app) forward(ctx context.Context, f *web.Forwarder, listen string, asJSON bool) error {
	if err := (&gateway.Request{Peer: f.Peer, Op: f.Op}).Check(); err != nil {
		return err
	}
	host, port, err := net.SplitHostPort(listen)
	if err != nil {
		return usagef("--listen %q is not HOST:PORT, such as 127.0.0.1:8000", listen)
	}
	f.Hosts = append(f.Hosts, host)
	l, err := net.Listen("tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port))
	if err != nil {
		return advise(fmt.Errorf("--listen: %w", err), "Give it a free HOST:PORT; port 0 picks one.")
	}
	defer l.Close()
	f.Hosts = append(f.Hosts, l.Addr().(*net.TCPAddr).IP.String()) // as it is printed
	return a.withClient(ctx, anyNode, func(c *client) error {
		f.Caller = c.Client
		if c.local != nil {
			f.Caller = c.local.api
		}
		if err := a.tryPeer(ctx, c, f.Peer, f.Op); err != nil {
			return err
		}
		if !l.Addr().(*net.TCPAddr).IP.IsLoopback() {
			a.notef("wilco: warning: other machines can reach this port, and call %s as this node with no token", f.Op)
		}
		url := "http://" + l.Addr().String()
		if err := a.printResult(asJSON, map[string]string{"url": url}, "forwarding %s to %s on %s", url, f.Op, f.Peer); err != nil {
			return err
		}
		return a.serveUntilDone(ctx, l, f)
	})
}

// tryPeer opens the link, and warns of what would make every request fail. The
// peer may yet start, or allow this node, so only a mistake in its name is an error.
func (a *app) tryPeer(ctx context.Context, c *client, peer, op string) error {
	pong, err := c.Ping(ctx, peer, 2*time.Second)
	switch {
	case len(a.membersOf(peer)) > 0:
	case errors.Is(err, node.ErrBadRequest):
		return err
	case err != nil:
		a.notef("wilco: warning: %v", err)
	case !slices.ContainsFunc(pong.Ops, func(o gateway.Op) bool { return o.Name == op }):
		a.notef("wilco: warning: the peer offers this node no operation %q; see %s", op, a.commandLine("ops", peer))
	}
	return nil
}

// serveUntilDone ends the requests with ctx, and gives their cancels time to leave.
func (a *app) serveUntilDone(ctx context.Context, l net.Listener, h http.Handler) error {
	server := gateway.NewServer(h, a.logger(a.stderr, slog.LevelWarn))
	server.BaseContext = func(net.Listener) context.Context { return ctx }
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(l) }()
	defer server.Close()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	linger, cancel := context.WithTimeout(untilSecondSignal(ctx), apiLinger)
	defer cancel()
	_ = server.Shutdown(linger) // Close ends what is left
	return nil
}
