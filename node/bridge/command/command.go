// Package command serves an operation by running a shell command.
//
// The request's body is the command's stdin, and its stdout is the reply, which
// streams as it is written. Nothing from a request becomes part of the command
// line. Whatever the command starts ends with it, unless it leaves the process
// group. A command has no controlling terminal.
package command

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os/exec"
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/node"
)

const (
	// Concurrency suits the pool of an operation that starts a process each time.
	Concurrency = 64

	// exitTempFail is EX_TEMPFAIL of sysexits(3).
	exitTempFail = 75
	retryAfter   = time.Second
)

// Config describes a command.
type Config struct {
	// Line is run by /bin/sh, or on Windows by cmd.exe.
	Line string
	// Name is what errors call the process. The default is "the command".
	Name string
	// Env is its environment, to which the request's variables are added. The
	// default is Environ.
	Env []string
	// Logger gets its stderr, a line at a time. The default is slog.Default.
	Logger *slog.Logger
}

// Handler runs the command for each request. An exit status other than 0 is the
// command's answer, as by node.Deliberate, and death by a signal is node.Crashed.
// After status 75 an idempotent operation is tried again. Any operation is tried
// again, as by node.TryLater, if the command says that it did nothing:
//
//	echo "$WILCO_DID_NOTHING"; exit 75
//
// The command is told of its request by WILCO_REQUEST_ID, WILCO_CALLER,
// WILCO_IDEMPOTENCY_KEY (node.Request.GlobalID), WILCO_OP, WILCO_DEADLINE
// (RFC 3339), WILCO_AGAIN (1 if an earlier run was cut short), TRACEPARENT,
// TRACESTATE, WILCO_CONTEXT (node.Request.Handoff), and WILCO_META_NAME for each
// name in the metadata.
func Handler(cfg Config) node.Handler {
	return func(ctx context.Context, req *node.Request) ([]byte, error) {
		meta, err := metaVariables(req.Meta)
		if err != nil {
			return nil, node.BadRequest(err)
		}
		reply := newDisclaimer(req)
		err = cfg.run(ctx, req, append(meta, "WILCO_DID_NOTHING="+reply.token), io.NopCloser(bytes.NewReader(req.Body)), reply)
		if reply.made() && ctx.Err() == nil {
			switch exit, exited := errors.AsType[*exec.ExitError](err); {
			case exited && exit.ExitCode() == exitTempFail:
				return nil, node.TryLater(retryAfter)
			case err == nil:
				return nil, fmt.Errorf("%s printed $WILCO_DID_NOTHING, but then ended with exit status 0 and not %d", cfg.name(), exitTempFail)
			}
		}
		return nil, cfg.verdict(err)
	}
}

// Run is the work of Handler, with other streams than the request's body and
// reply, and without metadata or WILCO_DID_NOTHING. It closes stdin, which must
// end a Read that is waiting.
func (cfg Config) Run(ctx context.Context, req *node.Request, stdin io.ReadCloser, stdout io.Writer) error {
	return cfg.verdict(cfg.run(ctx, req, nil, stdin, stdout))
}

func (cfg Config) name() string { return cmp.Or(cfg.Name, "the command") }

func (cfg Config) run(ctx context.Context, req *node.Request, vars []string, stdin io.ReadCloser, stdout io.Writer) error {
	log := cmp.Or(cfg.Logger, slog.Default()).With("op", req.Op, "request", req.ID)
	if cfg.Env == nil {
		cfg.Env = Environ()
	}
	p, err := start(cfg.Line, slices.Concat(cfg.Env, requestVariables(ctx, req), vars))
	if err != nil {
		stdin.Close()
		log.Error(cfg.name()+" cannot be started", "err", err)
		return node.TryLater(retryAfter)
	}
	stderr := &logWriter{log: log}
	defer stderr.flush()
	err = p.finish(ctx, stdin, stdout, stderr)
	if err != nil && ctx.Err() == nil {
		log.Warn(cfg.name()+" failed", "err", err)
	}
	return err
}

// verdict says what the end of a process means for its request.
func (cfg Config) verdict(err error) error {
	exit, exited := errors.AsType[*exec.ExitError](err)
	if !exited {
		return err
	}
	if how, crashed := crashOf(exit.ProcessState); crashed {
		return node.Crashed(fmt.Errorf("%s %s", cfg.name(), how))
	}
	err = fmt.Errorf("%s ended with %w", cfg.name(), exit)
	if exit.ExitCode() == exitTempFail {
		return node.Overloaded(err, retryAfter)
	}
	return node.Deliberate(err)
}
