package main

import (
	"context"
	"errors"
	"io"
	"log/slog"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
)

// need is what a command asks of the node behind its client.
type need int

const (
	// anyNode makes do with a short-lived node that only calls. Many run at once.
	anyNode need = iota
	// servingNode fails unless wilco serve is running.
	servingNode
)

// client is the API of the node in the directory.
type client struct {
	*gateway.Client
	// local is the short-lived node, or nil if wilco serve is running.
	local *instance
}

// withClient calls use with the API of the node that is serving from the
// directory or, if there is none, with the same API over a short-lived node.
func (a *app) withClient(ctx context.Context, need need, use func(*client) error) error {
	c, err := a.connect(ctx, need)
	if err != nil {
		return err
	}
	defer c.close()
	return use(c)
}

func (a *app) connect(ctx context.Context, need need) (*client, error) {
	api, err := a.dialServing(ctx)
	switch {
	case err == nil:
		return &client{Client: api}, a.checkKey(ctx, api)
	case !errors.Is(err, gateway.ErrNotServing):
		return nil, err
	case need == servingNode:
		return nil, advise(err, "Start one: %s", a.commandLine("serve"))
	}
	local, err := a.startShortLived(ctx)
	if err != nil {
		return nil, err
	}
	return &client{local.api.Client(), local}, nil
}

// checkKey keeps a command that names a key file from acting as someone else.
func (a *app) checkKey(ctx context.Context, api *gateway.Client) error {
	if a.keyFile == "" {
		return nil
	}
	id, err := a.identify()
	if err != nil {
		return err
	}
	self, err := api.Self(ctx)
	if err == nil && self.ID != id {
		return usagef("the node that is serving from %s is %s, but the key file is for %s; give each its own --home", a.home, self.ID, id)
	}
	return err
}

// dialServing connects to the node that is serving. A command with --via or --lan
// does not use that node, whose own settings may differ.
func (a *app) dialServing(ctx context.Context) (*gateway.Client, error) {
	switch {
	case !a.discovery.given():
		return gateway.Dial(ctx, a.home)
	case env("WILCO_CONTEXT") != "":
		return nil, usagef("inside an --exec command, calls go through the serving node; give that --via or --lan, or call ID@RELAY@host:port")
	}
	return nil, gateway.ErrNotServing
}

func (c *client) close() {
	c.Close()
	if c.local != nil {
		_ = c.local.close() // the command's outcome is settled, and what it stored is synced
	}
}

func (a *app) startShortLived(ctx context.Context) (*instance, error) {
	cfg, err := a.nodeConfig(slog.LevelError)
	if err != nil {
		return nil, err
	}
	cfg.CallOnly, cfg.Listen, cfg.Announce, cfg.Connect, cfg.Relay = true, nil, nil, nil, false
	if err := a.applyDiscovery(&cfg); err != nil {
		return nil, err
	}
	in, err := a.open(cfg)
	if err != nil {
		return nil, err
	}
	if err := in.node.Start(ctx); err != nil {
		return nil, startError(errors.Join(err, in.close()))
	}
	return in, nil
}

// nodeConfig is what every node in the directory starts from, serving or not.
func (a *app) nodeConfig(level slog.Level) (node.Config, error) {
	file, err := a.loadConfig()
	if err != nil {
		return node.Config{}, err
	}
	cfg := file.Node
	cfg.Dir, cfg.KeyFile, cfg.Logger = a.home, a.keyFile, a.logger(a.stderr, level)
	return cfg, nil
}

// logger escapes its values, so a peer's text may be among them.
func (a *app) logger(w io.Writer, level slog.Level) *slog.Logger {
	if a.verbose {
		level = slog.LevelDebug
	}
	if a.logJSON {
		return slog.New(slog.NewJSONHandler(jsonLines{w}, &slog.HandlerOptions{Level: level}))
	}
	return slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: level}))
}
