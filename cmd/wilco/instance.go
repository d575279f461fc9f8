package main

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
	"github.com/wilco-p2p/wilco/node/monitor"
	"github.com/wilco-p2p/wilco/transport"
)

// instance is a node with all that this program puts around it, whether it
// serves or lasts for one command.
type instance struct {
	node    *node.Node
	monitor *monitor.Monitor
	api     *gateway.Gateway
	log     *slog.Logger

	closers []func() error
}

// open builds an instance, whose node has yet to start.
func (a *app) open(cfg node.Config) (*instance, error) {
	n, err := node.New(cfg)
	if e, ok := errors.AsType[*node.ConfigError](err); ok {
		// The file was valid, so the mistake is in a flag, which is named for its field.
		return nil, usagef("--%s: %w", strings.ToLower(fmt.Sprint(e.Path[0])), e.Err)
	}
	if err != nil {
		return nil, err
	}
	in := &instance{node: n, log: cfg.Logger}
	in.monitor, err = monitor.New(n, monitor.Config{Metrics: a.metricsAt, Logger: cfg.Logger, Dir: cfg.Dir})
	if err != nil {
		return nil, errors.Join(err, n.Close())
	}
	in.onClose(in.monitor.Close)
	in.onClose(n.Close)
	if !cfg.CallOnly {
		n.Handle(node.OpEcho, echo, node.Idempotent(), node.DefaultTimeout(benchPatience))
	}

	api := gateway.Config{Node: n, Monitor: in.monitor, MaxBody: cfg.Limits.Body, Logger: cfg.Logger}
	in.api = gateway.New(api)
	return in, nil
}

// onClose adds to what close does. The last that is added runs first.
func (in *instance) onClose(f func() error) { in.closers = append(in.closers, f) }

func (in *instance) close() error {
	var errs []error
	for _, f := range slices.Backward(in.closers) {
		errs = append(errs, f())
	}
	return errors.Join(errs...)
}

// startError says what to do about a node that did not start.
func startError(err error) error {
	switch {
	case errors.Is(err, node.ErrBadRequest):
		return usageError{err}
	case errors.Is(err, transport.ErrCannotListen):
		return advise(err, "Choose another address with --listen.")
	}
	return err
}
