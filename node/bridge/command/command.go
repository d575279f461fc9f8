// Package command serves an operation by running a shell command.
//
// The request's body is the command's stdin, and its stdout is the reply, which
// streams as it is written. Nothing from a request becomes part of the command
// line. Whatever the command starts ends with it, unless it leaves the process
// group.
package command

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/wilco-p2p/wilco/node"
)

const (
	// Concurrency suits the pool of an operation that starts a process each time.
	Concurrency = 64

	// exitTryLater is EX_TEMPFAIL of sysexits(3).
	exitTryLater = 75
	retryAfter   = time.Second
)

// Config describes a command.
type Config struct {
	// Line is run by /bin/sh, or on Windows by cmd.exe.
	Line string
	// Env is its environment, to which the request's variables are added. The
	// default is this process's.
	Env []string
	// Logger gets its stderr, a line at a time. The default is slog.Default.
	Logger *slog.Logger
}

// Handler runs the command for each request. An exit status other than 0 is an
// error; 75, with no output, says that the command did nothing, and is
// node.TryLater.
//
// The command is told of its request by WILCO_REQUEST_ID, WILCO_CALLER,
// WILCO_OP, WILCO_DEADLINE (RFC 3339), WILCO_AGAIN (1 if a crash cut an earlier
// run short), TRACEPARENT, TRACESTATE and WILCO_CONTEXT (node.Request.Handoff).
func Handler(cfg Config) node.Handler {
	return func(ctx context.Context, req *node.Request) ([]byte, error) {
		return nil, cfg.Run(ctx, req, io.NopCloser(bytes.NewReader(req.Body)), req)
	}
}

// Run is the work of Handler, with other streams than the request's body and
// reply. It closes stdin, which must end a Read that is waiting.
func (cfg Config) Run(ctx context.Context, req *node.Request, stdin io.ReadCloser, stdout io.Writer) error {
	log := cmp.Or(cfg.Logger, slog.Default()).With("op", req.Op, "request", req.ID)
	if cfg.Env == nil {
		cfg.Env = os.Environ()
	}
	p, err := start(cfg.Line, slices.Concat(cfg.Env, environment(ctx, req)))
	if err != nil {
		stdin.Close()
		log.Error("the command cannot be started", "err", err)
		return node.TryLater(retryAfter)
	}
	stderr := &logWriter{log: log}
	defer stderr.flush()
	err = p.finish(ctx, stdin, stdout, stderr)
	if err != nil && ctx.Err() == nil {
		log.Warn("the command failed", "err", err)
	}
	return verdict(err, p.stdout.spoke)
}

func verdict(err error, spoke bool) error {
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case !exited:
		return err
	case exit.ExitCode() == exitTryLater && !spoke:
		return node.TryLater(retryAfter)
	}
	return fmt.Errorf("the command ended with %w", exit)
}

func environment(ctx context.Context, req *node.Request) []string {
	deadline, _ := ctx.Deadline()
	trace := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, trace)
	again := "0"
	if req.Again {
		again = "1"
	}
	return []string{
		"WILCO_REQUEST_ID=" + req.ID.String(),
		"WILCO_CALLER=" + req.Caller,
		"WILCO_OP=" + req.Op,
		"WILCO_DEADLINE=" + deadline.UTC().Format("2006-01-02T15:04:05.000Z"),
		"WILCO_AGAIN=" + again,
		"WILCO_CONTEXT=" + req.Handoff(),
		"TRACEPARENT=" + trace["traceparent"],
		"TRACESTATE=" + trace["tracestate"],
	}
}
