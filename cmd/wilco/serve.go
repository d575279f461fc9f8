package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/bridge/command"
	"github.com/wilco-p2p/wilco/node/gateway"
)

// server is one run of wilco serve.
type server struct {
	*app
	*instance
	settings

	flags *pflag.FlagSet
	cfg   node.Config
	// ledgerAt is where the ledger is, by the flag or the file.
	ledgerAt string
}

func (a *app) serveCommand() *cobra.Command {
	s := &server{app: a}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run this node: serve operations, and carry the other commands' calls",
		Long: `Run this node. Nobody may call it until allowed. While it runs, the other commands go
through its socket. SIGTERM or Ctrl-C lets running work finish; a second one stops it now.

Each flag may instead be set in the environment, as WILCO_LISTEN for --listen.`,
		Example: `  wilco serve --listen 127.0.0.1:4710 --exec upper='tr a-z A-Z' --allow 12D3KooW…
  wilco serve --exec report=./report.sh --timeout report=1h --idempotent report --allow planner`,
		Args: arguments,
		RunE: s.runCommand,
	}
	s.addFlags(cmd.Flags())
	_ = cmd.RegisterFlagCompletionFunc("allow", a.completePeer) // the flag exists
	return cmd
}

func (s *server) runCommand(cmd *cobra.Command, _ []string) error {
	s.flags = cmd.LocalNonPersistentFlags()
	if err := fillFromEnv(s.flags); err != nil {
		return err
	}
	defer command.ReapOrphans()()
	return s.run(cmd.Context())
}

func (s *server) run(ctx context.Context) (err error) {
	if err := s.configure(); err != nil {
		return err
	}
	if err := s.inTurn(ctx, func() error { return s.hold(ctx) }); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	if err := s.start(ctx); err != nil {
		return err
	}
	if err := s.greet(); err != nil {
		return err
	}
	<-ctx.Done()
	return s.drain(untilSecondSignal(ctx))
}

// configure lays the flags and their variables over the file.
func (s *server) configure() (err error) {
	s.cfg, err = s.nodeConfig(slog.LevelInfo)
	if err != nil {
		return err
	}
	file, err := s.loadConfig()
	if err != nil {
		return err
	}
	if err := cmp.Or(s.mergeOps(file), s.check()); err != nil {
		return err
	}
	s.cfg.Listen = s.listen.or(s.cfg.Listen)
	s.cfg.DrainTimeout = s.drainTimeout.or(s.cfg.DrainTimeout)
	s.network.apply(&s.cfg)
	s.dropEmptiedGrants(&s.cfg)
	s.addPools(&s.cfg)
	s.ledgerAt = s.ledger.or(file.Ledger)
	if s.cfg.Relay && len(s.ops) == 0 {
		s.ledgerAt = cmp.Or(s.ledgerAt, "memory") // it has no requests to remember
	}
	return s.configureMonitor(file.Monitor)
}

// hold opens the ledger and the node, which takes the directory.
func (s *server) hold(ctx context.Context) (err error) {
	if err := s.checkNotServing(ctx, "Stop the node, or give this one another --home."); err != nil {
		return err
	}
	s.cfg.Ledger, err = openLedger(ctx, s.ledgerAt, &s.cfg)
	if err != nil {
		return err
	}
	s.instance, err = s.open(s.cfg)
	if err != nil && s.cfg.Ledger != nil {
		_ = s.cfg.Ledger.Close() // it was never used
	}
	return err
}

// start opens the API's sockets before the node starts, so that the first handler can
// connect to them. It serves them only once the node can make calls.
func (s *server) start(ctx context.Context) error {
	for _, peer := range s.allow {
		if err := s.node.Allow(peer); err != nil {
			return usagef("--allow: %v", err)
		}
	}
	if err := cmp.Or(s.grantInspect(), s.handleOps()); err != nil {
		return err
	}
	serveAPI, err := s.listenAPI()
	if err != nil {
		return err
	}
	if err := s.node.Start(ctx); err != nil {
		return startError(err)
	}
	serveAPI()
	return nil
}

// drain keeps the API up, for the calls that running work still makes.
func (s *server) drain(ctx context.Context) error {
	s.notef("wilco: finishing the work that is running; signal again to stop now")
	if ctx.Err() != nil {
		return s.node.Close()
	}
	return s.node.Shutdown(ctx)
}

// childEnv is the environment of the operator's commands. It points their wilco commands
// at this node, and leaves out the node's own settings, which may hold secrets.
func (s *server) childEnv() []string {
	own := []string{envName("config")}
	s.flags.VisitAll(func(f *pflag.Flag) { own = append(own, envName(f.Name)) })
	vars := slices.DeleteFunc(command.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(own, name)
	})
	return append(vars, "WILCO_HOME="+s.home, "WILCO_SOCKET="+gateway.SocketPath(s.home))
}
