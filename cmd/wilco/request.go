package main

import (
	"context"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
	"github.com/wilco-p2p/wilco/protocol"
)

// requestFlags are those of a command that takes PEER OP [BODY|-].
type requestFlags struct{ gateway.Request }

func (f *requestFlags) add(cmd *cobra.Command, timeoutUsage string) {
	flags := cmd.Flags()
	flags.StringVar(&f.Key, "key", "", "all calls of the operation with this `KEY` are one request, which runs once")
	flags.StringVar(&f.Step, "step", "", "inside an --exec command: a key of this `NAME` within the request being served")
	flags.Var(duration{&f.Timeout}, "timeout", timeoutUsage)
	f.Meta = map[string]string{}
	flags.Var(each(func(text string) error {
		name, value, _ := strings.Cut(text, "=")
		f.Meta[name] = value
		return protocol.Meta(f.Meta).Check()
	}), "meta", "metadata for the handler, as `NAME=VALUE`")
}

// request completes the flags with the arguments, stdin and the environment.
func (a *app) request(cmd *cobra.Command, f *requestFlags, args []string) (q gateway.Request, err error) {
	q = f.Request
	q.Peer, q.Op = strings.TrimSpace(args[0]), args[1]
	q.Context, q.TraceParent, q.TraceState = env("WILCO_CONTEXT"), env("TRACEPARENT"), env("TRACESTATE")
	// An unset shell variable must not turn a keyed call into a plain one.
	for name, value := range map[string]string{"key": q.Key, "step": q.Step} {
		if cmd.Flags().Changed(name) && value == "" {
			return q, usagef("--%s is empty", name)
		}
	}
	if err := q.Check(); err != nil || len(args) < 3 {
		return q, err
	}
	q.Body = []byte(args[2])
	if args[2] == "-" {
		body, err := a.readStdin(cmd.Context(), "body", a.maxBody())
		q.Body = body
		if err != nil {
			return q, q.Unsent(err)
		}
	}
	return q, nil
}

// readStdin stops one byte past the limit, which is enough to be refused.
func (a *app) readStdin(ctx context.Context, what string, limit int) ([]byte, error) {
	var body []byte
	read := make(chan error, 1)
	go func() {
		var err error
		body, err = io.ReadAll(io.LimitReader(a.stdin, int64(limit)+1))
		read <- err
	}()
	select {
	case err := <-read:
		if err == nil && len(body) > limit {
			return nil, tooLarge(node.RanNo, "the %s is over the limit of %d bytes", what, limit)
		}
		return body, err
	case <-ctx.Done():
		return nil, &node.Error{Code: node.ErrCancelled, Ran: node.RanNo, Message: context.Cause(ctx).Error()}
	}
}

func (a *app) maxBody() int {
	if file, err := a.loadConfig(); err == nil && file.Node.Limits.Body > 0 {
		return file.Node.Limits.Body
	}
	return protocol.DefaultMaxBody
}
