package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wilco-p2p/wilco/node"
)

// exitGrace is how long a server that has answered everything, and whose stdin
// is closed, has to end by itself.
const exitGrace = 2 * time.Second

var (
	errFinished = errors.New("the client has finished")
	errDraining = errors.New("the peer is shutting down")
)

// session is one client's server.
type session struct {
	// ctx ends with the session's call, or with its lease.
	ctx    context.Context
	end    context.CancelCauseFunc
	lease  time.Duration
	expiry *time.Timer

	heard         atomic.Pointer[contact]
	answersProbes bool
	probes        chan struct{}
	// writing keeps a probe out of the middle of a message.
	writing sync.Mutex
	// midLine means that the server's output has ended without a line end.
	midLine bool

	// roots is nil if the client's roots may pass.
	roots *rootsFilter

	// next holds the number that is due. Whoever takes it may write to inbox.
	next    chan uint64
	inbox   chan piece
	pending *pending
}

// piece is some of the client's output, or its end.
type piece struct {
	data []byte
	last bool
}

func newSession(ctx context.Context, cfg Config, answersProbes bool) *session {
	s := &session{
		lease: cfg.Lease, answersProbes: answersProbes, probes: make(chan struct{}, 1),
		next: make(chan uint64, 1), inbox: make(chan piece), pending: newPending(),
	}
	if !cfg.ClientRoots {
		s.roots = new(rootsFilter)
	}
	s.ctx, s.end = context.WithCancelCause(ctx)
	s.expiry = time.AfterFunc(s.lease, func() { s.end(fmt.Errorf("the client was silent for %v", s.lease)) })
	s.renew()
	s.next <- 0
	return s
}

func (s *session) renew() {
	s.expiry.Reset(s.lease)
	if last := s.heard.Swap(&contact{time.Now(), make(chan struct{})}); last != nil {
		close(last.again)
	}
}

func (s *session) close() {
	s.expiry.Stop()
	s.end(errNoSession)
}

// take passes p to the server, unless it has had that number already.
func (s *session) take(ctx context.Context, number uint64, p piece) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, s.lease/renewalsPerLease)
	defer cancel()
	var due uint64
	select {
	case due = <-s.next:
		defer func() { s.next <- due }()
	case <-ctx.Done():
		return []byte(replyFull), nil
	}
	switch {
	case number < due:
		return nil, nil
	case number > due:
		return nil, node.BadRequest(fmt.Errorf("call %d of the MCP session came before call %d", number, due))
	}
	select {
	case s.inbox <- p:
		due++
		return nil, nil
	case <-ctx.Done():
		return []byte(replyFull), nil
	case <-s.ctx.Done():
		return nil, node.BadRequest(errNoSession)
	}
}

// run returns when the server has ended, and its output is on its way.
func (s *session) run(req *node.Request, server Server) error {
	ctx, stop := context.WithCancelCause(s.ctx)
	stdin, input := io.Pipe()
	output, stdout := io.Pipe()
	defer context.AfterFunc(s.ctx, func() { output.Close() })()

	// Sending waits for a caller that has vanished until the handler returns, so
	// the handler cannot wait for it in turn.
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		if err := s.send(req, output); err != nil {
			s.end(err)
		}
	}()
	go s.sendProbes(req)
	var tasks sync.WaitGroup
	finished := make(chan struct{})
	tasks.Go(func() { s.feed(ctx, input, finished) })
	tasks.Go(func() { stop(s.windDown(ctx, input, finished, req.Draining())) })

	err := server(ctx, req, stdin, stdout)
	stop(err)
	stdin.Close()
	stdout.Close()
	tasks.Wait()
	select {
	case <-sent:
	case <-s.ctx.Done():
	}
	if why := context.Cause(ctx); errors.Is(why, errFinished) || errors.Is(why, context.Canceled) {
		return context.Cause(s.ctx) // nil, if the session has lasted
	}
	return cmp.Or(context.Cause(s.ctx), context.Cause(ctx))
}

// send copies the server's output to the caller.
func (s *session) send(req *node.Request, output io.Reader) error {
	messages := &lines{emit: func(batch []byte) error {
		err := s.write(req, batch)
		s.pending.fromServer(batch)
		return err
	}}
	if _, err := io.Copy(messages, output); err != nil {
		return err
	}
	return messages.flush()
}

func (s *session) write(req *node.Request, batch []byte) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.midLine {
		return nil
	}
	s.midLine = batch[len(batch)-1] != '\n'
	_, err := req.Write(batch)
	return err
}

// feed copies the client's output to the server, and closes finished at its end.
func (s *session) feed(ctx context.Context, input io.WriteCloser, finished chan<- struct{}) {
	messages := &lines{emit: func(batch []byte) (err error) {
		if s.roots != nil {
			if batch, err = s.roots.apply(batch); err != nil {
				return err
			}
		}
		s.pending.fromClient(batch)
		_, _ = input.Write(batch) // a server need not read it
		return nil
	}}
	for p := (piece{}); !p.last; {
		select {
		case p = <-s.inbox:
		case <-ctx.Done():
			return
		}
		if _, err := messages.Write(p.data); err != nil {
			s.end(node.BadRequest(err))
			return
		}
	}
	if err := messages.flush(); err != nil {
		s.end(node.BadRequest(err))
	}
	input.Close()
	close(finished)
}

// windDown returns why the server must be stopped, once the client has finished
// or the node is draining, and the server has had time to answer and to exit.
func (s *session) windDown(ctx context.Context, input io.Closer, finished, draining <-chan struct{}) error {
	why := errFinished
	select {
	case <-finished:
	case <-draining:
		why = errDraining
	case <-ctx.Done():
	}
	s.pending.waitUntilEmpty(ctx)
	input.Close()
	pause(ctx, exitGrace)
	return why
}

// pause reports whether d passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
