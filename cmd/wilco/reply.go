package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/wilco-p2p/wilco/internal/safe"
	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
)

// replyFlags are those of a command that prints a reply.
type replyFlags struct{ asJSON, quiet bool }

func (f *replyFlags) add(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.asJSON, "json", false, "print one JSON object, with the reply or the error")
	cmd.Flags().BoolVarP(&f.quiet, "quiet", "q", false, "print no progress")
}

// fetchReply gets a reply, as gateway.Client.Call does.
type fetchReply func(w io.Writer, progress func(gateway.Event)) (gateway.Info, error)

// printReply passes a reply on byte for byte, except to a terminal.
func (a *app) printReply(f replyFlags, fetch fetchReply) error {
	p := &progress{app: a, quiet: f.quiet, said: map[string]time.Time{}}
	if f.asJSON {
		return a.printReplyJSON(fetch, p.tell)
	}
	w, end := a.stdout, func() {}
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		screen := &screen{Writer: safe.NewWriter(w)}
		w, end = screen, screen.end
	}
	info, err := fetch(w, p.tell)
	end()
	if info.Replayed && info.Attempts <= 1 && !errors.Is(err, node.ErrInterrupted) {
		p.say("replayed", "request %v was already done; this is its recorded result", info.ID)
	}
	if d := info.Degraded; d != nil && err == nil {
		a.notef("wilco: degraded: %v", d) // not progress, so --quiet does not hide it
	}
	return err
}

// interruptibleWriter gives up on a write that is still blocked a moment after ctx has
// ended, so that Ctrl-C works while a pager is not reading.
type interruptibleWriter struct {
	ctx context.Context
	w   io.Writer
}

func (i interruptibleWriter) Write(p []byte) (int, error) {
	written := make(chan error, 1)
	go func() {
		_, err := i.w.Write(p)
		written <- err
	}()
	select {
	case err := <-written:
		return len(p), err
	case <-i.ctx.Done():
	}
	select {
	case err := <-written:
		return len(p), err
	case <-time.After(time.Second):
		return 0, context.Cause(i.ctx)
	}
}

// screen shows a reply on a terminal, with its control characters escaped.
type screen struct {
	*safe.Writer
	midLine bool
}

func (s *screen) Write(p []byte) (int, error) {
	s.midLine = !bytes.HasSuffix(p, []byte("\n"))
	return s.Writer.Write(p)
}

// end leaves the cursor at the start of a line.
func (s *screen) end() {
	if s.midLine {
		fmt.Fprintln(s)
	}
}

func (a *app) printReplyJSON(fetch fetchReply, progress func(gateway.Event)) error {
	reply := &boundedBuffer{limit: a.maxBody()}
	info, err := fetch(reply, progress)
	if statusOf(err) == exitUsage {
		return err
	}
	if reply.over {
		err = advise(tooLarge(node.RanYes, "the reply is over the %d bytes that --json holds", reply.limit), "Without --json, a reply may have any length.")
	}
	result := struct {
		OK  bool     `json:"ok"`
		Ran node.Ran `json:"ran"`
		gateway.Info
		gateway.Data
		Error *gateway.Problem `json:"error,omitempty"`
	}{OK: err == nil, Ran: node.RanYes, Info: info, Data: gateway.DataOf(reply.bytes)}
	if err != nil {
		result.Error = gateway.ProblemOf(err)
		result.Ran = result.Error.Ran
	}
	return cmp.Or(a.printJSON(result), err)
}

type boundedBuffer struct {
	bytes []byte
	limit int
	over  bool
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	b.over = len(b.bytes)+len(p) > b.limit
	if b.over {
		return 0, io.ErrShortWrite
	}
	b.bytes = append(b.bytes, p...)
	return len(p), nil
}

func tooLarge(ran node.Ran, format string, args ...any) error {
	return &node.Error{Code: node.ErrTooLarge, Ran: ran, Message: fmt.Sprintf(format, args...)}
}
