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
	listen       override[[]string]
	allow        []string
	printTicket  override[bool]
	ledger       override[string]
	drainTimeout override[time.Duration]
	network      networkSettings
	monitoring   monitorSettings
	// apiAddr is the TCP address of the local API, if it has one.
	apiAddr string
	ops     map[string]*opSettings

	// emptied holds the names of the additive flags that were given an empty argument.
	emptied map[string]bool
}

// opSettings describes one operation.
type opSettings struct {
	backend     backend
	idempotent  bool
	timeout     time.Duration
	concurrency int
	clientRoots bool
	// pool is one of the file's, or empty for a pool of its own.
	pool string
}

// addFlags binds the flags, each of which is also a variable: see fillFromEnv.
func (s *settings) addFlags(flags *pflag.FlagSet) {
	flags.SortFlags = false
	s.addListenFlag(flags)
	s.addAdditive(flags, words(&s.allow), "allow", "let `PEER` call every operation")
	addBoolFlag(flags, &s.printTicket, "invite", "print a ticket with which one peer can join, and call the operations")
	s.network.addFlags(flags)

	s.addAdditive(flags, s.backendFlag(execBackend), "exec", "serve `OP=COMMAND`: the body is its stdin, and its stdout the reply")
	s.addAdditive(flags, s.backendFlag(httpBackend), "http", "serve `OP=URL`: a call is a POST to it, and wilco forward reaches all under it")
	s.addAdditive(flags, s.backendFlag(mcpBackend), "mcp", "serve `OP=COMMAND`, a stdio MCP server, with a process for each session")

	s.addAdditive(flags, s.setIdempotent, "idempotent", "running `OP` twice does no harm, so it may start again after a crash")
	s.addAdditive(flags, perOp(s.setTimeout), "timeout", "the deadline of calls that set none, as `OP=DURATION` (default 10m)")
	s.addAdditive(flags, perOp(s.setConcurrency), "concurrency", "how many run at once, as `OP=N` (default 64 for a command)")
	s.addAdditive(flags, s.setClientRoots, "client-roots", "let a client's roots reach the MCP server `OP`, which may then open any directory that the client names")

	flags.Var(textFlag(&s.ledger), "ledger", "`WHERE` requests are remembered: disk (the default), memory or postgres://…")
	flags.Var(durationFlag(&s.drainTimeout), "drain-timeout", "let running work go on for this `DURATION` after SIGTERM (default 30s)")
	flags.StringVar(&s.apiAddr, "api", "", "also offer the local API on TCP at `HOST:PORT`, with a token")
	s.addAdditive(flags, words(&s.monitoring.inspect), "inspect", "let `PEER` see this node's traffic and traces, and what it may see of others")
	s.monitoring.addFlags(flags)
}

func (s *settings) addListenFlag(flags *pflag.FlagSet) {
	flags.Var(listFlag(&s.listen), "listen", "listen at `HOST:PORT`, on both UDP and TCP (default :4710)")
}

// addAdditive binds a flag that adds to what the file says about other peers or
// operations. An empty argument discards what the file says for that flag.
func (s *settings) addAdditive(flags *pflag.FlagSet, add each, name, usage string) {
	if s.emptied == nil {
		s.emptied = map[string]bool{}
	}
	flags.Var(each(func(text string) error {
		if text == "" {
			s.emptied[name] = true
			return nil
		}
		return add(text)
	}), name, usage)
}

// op returns the settings of an operation, which it adds if need be.
func (s *settings) op(name string) *opSettings {
	if s.ops == nil {
		s.ops = map[string]*opSettings{}
	}
	if s.ops[name] == nil {
		s.ops[name] = &opSettings{}
	}
	return s.ops[name]
}

// backendFlag is the OP=VALUE flag of one kind of backend.
func (s *settings) backendFlag(parse func(value string) (backend, error)) each {
	return perOp(func(op, value string) (err error) {
		if s.op(op).backend.handler != nil {
			return fmt.Errorf("operation %q is given twice", op)
		}
		s.op(op).backend, err = parse(value)
		return err
	})
}

func (s *settings) setIdempotent(ops string) error {
	for op := range strings.FieldsSeq(ops) {
		s.op(op).idempotent = true
	}
	return nil
}

func (s *settings) setClientRoots(ops string) error {
	for op := range strings.FieldsSeq(ops) {
		s.op(op).clientRoots = true
	}
	return nil
}

func (s *settings) setTimeout(op, value string) (err error) {
	s.op(op).timeout, err = timespan.Parse(value)
	return err
}

func (s *settings) setConcurrency(op, value string) error {
	n, err := strconv.Atoi(value)
	if err != nil || n < 1 {
		return errors.New("the concurrency is a whole number, at least 1")
	}
	s.op(op).concurrency = n
	return nil
}

// maxOps leaves room in HELLO for the node's own operations.
const maxOps = 384

func (s *settings) check() error {
	if len(s.ops) > maxOps {
		return usagef("there are %d operations, and a node serves at most %d", len(s.ops), maxOps)
	}
	for name, op := range s.ops {
		switch {
		case op.backend.handler == nil:
			return usagef("operation %q has settings, but nothing serves it; add --exec %s=COMMAND, or check its spelling", name, name)
		case op.clientRoots && op.backend.mcp == nil:
			return usagef("operation %q is not an MCP server, so it has no client roots; serve it with --mcp, or check its spelling", name)
		case strings.HasPrefix(name, protocol.ReservedPrefix):
			return usagef("operation %q: names that begin with %q are reserved", name, protocol.ReservedPrefix)
		}
	}
	return nil
}
