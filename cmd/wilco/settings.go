package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/wilco-p2p/wilco/internal/timespan"
	"github.com/wilco-p2p/wilco/protocol"
)

// settings is all that wilco serve can be told.
type settings struct {
	Listen       []string
	Allow        []string
	Invite       bool
	Ledger       string
	DrainTimeout time.Duration

	Network networkSettings

	// API is the TCP address of the local API, if it has one.
	API string

	Monitor monitorSettings

	Ops map[string]*opSettings
}

// opSettings describes one operation.
type opSettings struct {
	// Backend does the work.
	Backend     backend
	Idempotent  bool
	Timeout     time.Duration
	Concurrency int
	ClientRoots bool
	// Pool is one of the file's, or empty for a pool of its own.
	Pool string
}

// addFlags binds the flags, each of which is also a variable: see fillFromEnv.
func (s *settings) addFlags(flags *pflag.FlagSet) {
	flags.SortFlags = false
	s.addListenFlag(flags)
	flags.Var(words(&s.Allow), "allow", "let `PEER` call every operation")
	flags.BoolVar(&s.Invite, "invite", false, "print a ticket with which one peer can join, and call the operations")
	s.Network.addFlags(flags)

	flags.Var(s.backendFlag(execBackend), "exec", "serve `OP=COMMAND`: the body is its stdin, and its stdout the reply")
	flags.Var(s.backendFlag(httpBackend), "http", "serve `OP=URL`: a call is a POST to it, and wilco forward reaches all under it")
	flags.Var(s.backendFlag(mcpBackend), "mcp", "serve `OP=COMMAND`, a stdio MCP server, with a process for each session")

	flags.Var(each(s.setIdempotent), "idempotent", "running `OP` twice does no harm, so it may start again after a crash")
	flags.Var(perOp(s.setTimeout), "timeout", "the deadline of calls that set none, as `OP=DURATION` (default 10m)")
	flags.Var(perOp(s.setConcurrency), "concurrency", "how many run at once, as `OP=N` (default 64 for a command)")
	flags.Var(each(s.setClientRoots), "client-roots", "let a client's roots reach the MCP server `OP`, which may then open any directory that the client names")

	flags.StringVar(&s.Ledger, "ledger", "", "`WHERE` requests are remembered: disk (the default), memory or postgres://…")
	flags.Var(duration{&s.DrainTimeout}, "drain-timeout", "how long running work may go on after SIGTERM (default 30s)")
	flags.StringVar(&s.API, "api", "", "also offer the local API on TCP at `HOST:PORT`, with a token")
	s.Monitor.addFlags(flags)
}

func (s *settings) addListenFlag(flags *pflag.FlagSet) {
	flags.Var(words(&s.Listen), "listen", "listen at `HOST:PORT`, on both UDP and TCP (default :4710)")
}

// op returns the settings of an operation, which it adds if need be.
func (s *settings) op(name string) *opSettings {
	if s.Ops == nil {
		s.Ops = map[string]*opSettings{}
	}
	if s.Ops[name] == nil {
		s.Ops[name] = &opSettings{}
	}
	return s.Ops[name]
}

// backendFlag is the OP=VALUE flag of one kind of backend.
func (s *settings) backendFlag(parse func(value string) (backend, error)) each {
	return perOp(func(op, value string) (err error) {
		if s.op(op).Backend.handler != nil {
			return fmt.Errorf("operation %q is given twice", op)
		}
		s.op(op).Backend, err = parse(value)
		return err
	})
}

func (s *settings) setIdempotent(ops string) error {
	for op := range strings.FieldsSeq(ops) {
		s.op(op).Idempotent = true
	}
	return nil
}

func (s *settings) setClientRoots(ops string) error {
	for op := range strings.FieldsSeq(ops) {
		s.op(op).ClientRoots = true
	}
	return nil
}

func (s *settings) setTimeout(op, value string) (err error) {
	s.op(op).Timeout, err = timespan.Parse(value)
	return err
}

func (s *settings) setConcurrency(op, value string) (err error) {
	if s.op(op).Concurrency, err = strconv.Atoi(value); err != nil || s.op(op).Concurrency < 1 {
		return errors.New("the concurrency is a whole number, at least 1")
	}
	return nil
}

// maxOps leaves room in HELLO for the node's own operations.
const maxOps = 384

func (s *settings) check() error {
	if len(s.Ops) > maxOps {
		return usagef("there are %d operations, and a node serves at most %d", len(s.Ops), maxOps)
	}
	for name, op := range s.Ops {
		switch {
		case op.Backend.handler == nil:
			return usagef("operation %q has settings, but nothing serves it; add --exec %s=COMMAND, or check its spelling", name, name)
		case op.ClientRoots && op.Backend.mcp == nil:
			return usagef("operation %q is not an MCP server, so it has no client roots; serve it with --mcp, or check its spelling", name)
		case strings.HasPrefix(name, protocol.ReservedPrefix):
			return usagef("operation %q: names that begin with %q are reserved", name, protocol.ReservedPrefix)
		}
	}
	return nil
}
